"""From columns of equal length, as in text and Parquet, to the chosen channels in time.

In a long table, such as `time,tag,value`, tag columns say which series a row belongs to.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from phasewatch.files.channels import (
    MAX_CHANNELS,
    Channel,
    Role,
    choose,
    is_called_count,
    is_called_date,
    is_called_time,
)
from phasewatch.files.errors import SeveralClocks, UnreadableFile, check_size, listing, printable
from phasewatch.files.options import Request
from phasewatch.files.recording import ENOUGH, Block
from phasewatch.files.timing import Times, filled, located, read_timing
from phasewatch.signals.samples import Counts, Floats

SHARED = 0.6  # series that fill less of their table than this were not sampled together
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


@dataclass(frozen=True)
class Columns:
    channels: Sequence[Channel]
    cells: pl.DataFrame
    numbers: Callable[[int, Counts | None], pl.Series]
    """A column's samples, in some rows or in all. Only what is chosen has to be sound."""
    times: Times | None
    rate: float | None = None
    """As stated elsewhere in the file."""


def tabulate(table: Columns, request: Request) -> Block:
    block = _tabulated(table, request)
    timing = block.timing
    if timing.rate or timing.times is not None or request.rate or len(block.columns[0]) < 2:
        return block
    for position, channel in enumerate(table.channels):
        first = printable(str(table.cells[:100, position].drop_nulls().first() or 0))
        called = (
            is_called_time(channel) or is_called_date(channel) or channel.name.lower() == "year"
        )
        spelt = re.search(r"\d\D+\d+\D+\d", first) and sum(map(str.isdigit, first)) > 4
        if channel.role is not Role.SIGNAL and (called or (spelt and position == 0)):
            name = printable(channel.name) or f"column {position + 1}"
            order = " They were taken in the file's order." * (timing.order is None)
            note = (
                f"The rows have no clock, since '{name}' ('{first}') does not give one.{order} "
                "Write dates as 2024-03-21 14:30, name a unit as in 'time (s)', call a "
                "spreadsheet's days 'date', or set the rate option."
            )
            return replace(block, notes=[*block.notes, note])
    return block


def _tabulated(table: Columns, request: Request) -> Block:
    times = table.times and filled(table.times)
    times = times and located(times, request.zone)
    if tags := find_tags(table.channels, table.cells, times.values if times else None, request):
        return _widened(replace(table, times=times), tags, request)
    choice = choose(table.channels, request)
    check_size(table.cells.height * len(choice.positions), request.limit)
    columns = [table.numbers(position, None) for position in choice.positions]
    return Block(choice, columns, read_timing(times, table.rate))


def _widened(table: Columns, tags: list[int], request: Request) -> Block:
    """A channel for each label and each column of values."""
    cells = table.cells
    labels = cells.select(
        pl.concat_str(_label(table, i) for i in tags).str.strip_chars()
    ).to_series()
    groups = labels.to_frame("label").with_row_index().group_by("label", maintain_order=True).all()
    rows = {label: np.array(index, np.int64) for label, index in zip(*groups, strict=True)}
    signals = [i for i, c in enumerate(table.channels) if c.role is Role.SIGNAL and i not in tags]
    # A column with one value for each label only numbers the series.
    varying = [
        i for i in signals if pl.DataFrame([labels.alias(""), cells[:, i]]).n_unique() > len(rows)
    ]
    signals = varying or signals
    if len(rows) * len(signals) > MAX_CHANNELS:
        raise UnreadableFile(f"The file holds more than {MAX_CHANNELS:,} signals.")
    series = [(label, position) for label in rows for position in signals]
    channels = []
    for label, position in series:
        column = table.channels[position]
        name = f"{label} {column.name or position + 1}" if len(signals) > 1 else label
        channels.append(replace(column, name=name, aliases=(label, column.name)))
    choice = choose(channels, request)
    chosen = [series[i] for i in choice.positions]
    used = {label: rows[label] for label, _ in chosen}

    places, times = _places(used, table.times)
    height = max(place.max() for place in places.values()) + 1
    if request.apart and sum(map(len, used.values())) < SHARED * height * len(used):
        names = list(zip(choice.channels, chosen, strict=True))
        raise SeveralClocks([[c.name for c, (own, _) in names if own == label] for label in used])
    check_size(height * len(chosen), request.limit)
    columns = np.full((len(chosen), height), np.nan)
    for column_values, (label, position) in zip(columns, chosen, strict=True):
        column_values[places[label]] = table.numbers(position, used[label]).to_numpy()
    told = " and ".join(table.channels[i].name or f"column {i + 1}" for i in tags)
    note = f"The rows hold {len(rows):,} series, told apart by {told[:80]!r}."
    return Block(choice, list(columns), read_timing(times, table.rate), [note])


def _label(table: Columns, position: int) -> pl.Expr:
    """Text stands for itself. A number gets its column's name: `store 2`."""
    channel, text = table.channels[position], pl.nth(position).cast(pl.String).fill_null("?")
    if channel.role is Role.OTHER:
        return text + " "
    return pl.lit(f"{channel.name or 'series'} ") + text.str.strip_suffix(".0") + " "


def _places(
    series: dict[str, Counts], times: Times | None
) -> tuple[dict[str, Counts], Times | None]:
    """The row of the wide table for each row of each series, and that table's times."""
    if times is None or len(series) == 1:
        first = next(iter(series.values()))
        places = {label: np.arange(len(rows)) for label, rows in series.items()}
        return places, times and replace(times, values=times.values[first])
    own = [times.values[rows] for rows in series.values()]
    lengths = [len(values) for values in own]
    frame = pl.DataFrame({"time": _rounds(own), "series": np.repeat(range(len(own)), lengths)})
    repeat = pl.int_range(pl.len()).over("series", "time")
    row = frame.select(pl.struct("time", repeat=repeat).rank("dense") - 1).to_series().to_numpy()
    values = np.empty(row.max() + 1)
    values[row] = frame["time"].to_numpy()
    split = np.split(row.astype(np.int64), np.cumsum(lengths)[:-1])
    return dict(zip(series, split, strict=True)), replace(times, values=values)


def _rounds(series: list[Floats]) -> Floats:
    """All the times. A poller asks its sensors in turn, so those of one round become the first."""
    times = np.concatenate(series)
    steps = [np.median(np.diff(np.sort(own))) for own in series if own.size > 1]
    step, distinct = min(steps, default=0.0), np.unique(times)
    if max(steps, default=0.0) > 1.1 * step:
        return times
    firsts = distinct[np.diff(distinct, prepend=-np.inf) > step / 4]
    rounds = firsts[np.searchsorted(firsts, times, side="right") - 1]
    return rounds if (times - rounds).max() <= step / 2 else times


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
            if not (rising and times is not None and channel.role is Role.CLOCK)
            and _may_tag(channel, cells[:, i], anywhere=not rising or _is_named(channel))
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
