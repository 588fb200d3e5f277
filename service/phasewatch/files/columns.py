"""From columns of equal length, as in text and Parquet, to the chosen channels in time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from phasewatch.files.block import Block
from phasewatch.files.channels import MAX_CHANNELS, Channel, Role, choose
from phasewatch.files.errors import SeveralClocks, UnreadableFile, check_size
from phasewatch.files.options import Request
from phasewatch.files.tags import find_tags
from phasewatch.files.timing import Times, calendar_times, filled, read_timing
from phasewatch.signals.samples import Counts, Floats

SHARED = 0.6  # series that fill less of their table than this were not sampled together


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
    times = table.times
    if not times or times.scale == "index":
        times = calendar_times(table.channels, table.cells) or times
    times = times and filled(times)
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
