"""Long tables, such as `time,tag,value`: the columns that say which series a row belongs to."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from phasewatch.files.block import ENOUGH
from phasewatch.files.channels import MAX_CHANNELS, Channel, Role, choose
from phasewatch.files.errors import UnreadableFile, listing
from phasewatch.files.options import Request
from phasewatch.files.roles import is_called_count
from phasewatch.signals.samples import Floats

SOURCE = re.compile(
    r"(?i)_?(sensor|device|channel|tag|node|station|series|variable|metric|entity|field|signal"
    r"|parameter|topic|item|unique)?[ _]?(?P<id>id|name)?"
)
CALENDAR_WORD = (
    r"(?i)^(mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(\w*day|uary|ruary|ch|il|e|y|ust|\w*ber)?$"
)
HEAD = 600  # rows in which series are seen to take turns
OFTEN = 0.3  # of the rows: a state changes less often than the series of a long table do
NEARLY_ALL = 0.95


def find_tags(
    channels: Sequence[Channel], cells: pl.DataFrame, times: Floats | None, request: Request
) -> list[int]:
    """The positions of the columns that tell several series apart; none in an ordinary table."""
    if request.tag:
        asked = Request(column=[request.tag], take="one")
        return [] if request.tag.lower() == "none" else choose(channels, asked).positions

    def is_smoother(tag: int) -> bool:
        signals = (i for i, c in enumerate(channels) if c.role is Role.SIGNAL and i != tag)
        return any(_is_smoother_apart(cells[:HEAD, i], cells[:HEAD, tag]) for i in signals)

    rising = times is None or bool((times[1:] > times[:-1]).all())
    candidates = sorted(
        (
            i
            for i, channel in enumerate(channels)
            if _may_tag(channel, cells[:, i], anywhere=not rising or _is_named(channel))
            and any(other.role is Role.SIGNAL for j, other in enumerate(channels) if j != i)
        ),
        key=lambda i: (not _is_named(channels[i]), channels[i].role is not Role.OTHER),
    )
    keys = [] if times is None or rising else _key(cells, candidates, times)
    if keys and (channels[keys[0]].role is Role.OTHER or _may_name(channels[keys[0]])):
        return keys
    for position in keys[:1] or candidates:
        labels = cells[:, position]
        changes = labels[1:].ne_missing(labels[:-1]).to_numpy()
        mixed = changes.sum() >= labels.n_unique()  # some label comes back
        if _is_named(channels[position]) and (mixed or times is None or not rising):
            # Labels in no order on one even clock may be states, as `buy` and `sell` are.
            one_clock = times is not None and rising and _is_even(times[:HEAD])
            if one_clock and not _takes_turns(labels[:HEAD]) and not is_smoother(position):
                raise _doubt(labels, position)
            return [position]
        if times is not None and not rising:
            steps = np.diff(times)
            restarts = min(steps < 0, steps > 0, key=np.count_nonzero)  # the newest may come first
            if np.array_equal(restarts, changes) or (keys and not mixed):
                return keys or [position]
        labelling = channels[position].role is Role.OTHER or _may_name(channels[position])
        if keys or _takes_turns(labels[:HEAD]) or (labelling and changes.mean() > OFTEN):
            smoother = is_smoother(position)
            if keys and smoother:
                return keys
            if keys or smoother:
                raise _doubt(labels, position)
    return []


def _doubt(labels: pl.Series, position: int) -> UnreadableFile:
    examples = listing(labels.drop_nulls().unique(maintain_order=True).cast(str).to_list(), 3)
    return UnreadableFile(
        f"The rows may belong to several signals, which column {position + 1} tells apart "
        f"({examples}). Set the tag option to 'column {position + 1}' if so, or else to none."
    )


def _is_even(times: Floats) -> bool:
    """Whether most steps are the same, as those of working days are too."""
    steps = np.diff(times)
    return steps.size >= ENOUGH and np.isclose(steps, np.median(steps), rtol=0.01).mean() > 0.7


def _may_name(channel: Channel) -> bool:
    return bool(channel.name and SOURCE.fullmatch(channel.name))


def _is_named(channel: Channel) -> bool:
    name = SOURCE.fullmatch(channel.name) if channel.name else None
    if not name or name[0].lower() == "name":
        return False
    return channel.role is Role.OTHER or bool(name["id"])  # `sensor` may head readings


def _may_tag(channel: Channel, cells: pl.Series, anywhere: bool) -> bool:
    """Whether the column holds only a few labels or numbers: near its top, or else `anywhere`."""
    if not _is_named(channel) and (is_called_count(channel) or cells.dtype.is_temporal()):
        return False
    if cells.dtype == pl.String and cells[:HEAD].str.contains(CALENDAR_WORD).all():
        return False
    cells = cells if anywhere else cells[:HEAD]
    return cells.null_count() < len(cells) / 10 and 1 < cells.drop_nulls().n_unique() <= min(
        len(cells) / 2, MAX_CHANNELS
    )


def _key(cells: pl.DataFrame, candidates: list[int], times: Floats) -> list[int]:
    """Columns that tell apart the rows of each time, with much the same labels at every time."""
    moments = known = np.unique(times).size
    keys: list[int] = []
    if moments > 0.7 * times.size:
        return []
    for position in candidates:
        labels = cells[:, [*keys, position]]
        told = labels.with_columns(time=times).n_unique()
        if told > known and 2 * times.size >= moments * labels.n_unique():
            keys, known = [*keys, position], told
        if known >= NEARLY_ALL * times.size:
            return keys
    return []


def _takes_turns(labels: pl.Series) -> bool:
    period = labels.n_unique()
    again = labels[period:].eq_missing(labels[:-period]).sum()
    return len(labels) >= 8 * period and again >= NEARLY_ALL * (len(labels) - period)


def _is_smoother_apart(cells: pl.Series, labels: pl.Series) -> bool:
    """Whether a value is much nearer to the last one under its label than to the row above."""
    number = cells.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    step = pl.col("value").diff().abs()
    frame = pl.DataFrame({"value": number, "label": labels})
    apart, mixed = frame.select(a=step.over("label").mean(), m=step.mean()).row(0)
    return bool(apart and mixed and apart < mixed / 2)
