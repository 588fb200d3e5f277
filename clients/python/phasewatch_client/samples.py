"""Whatever a caller holds samples and times in, as floats. NumPy, pandas and Polars are known
only by their methods, so that the client needs none of them."""

import math
from array import array
from collections.abc import Container, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

from phasewatch_client.frames import Block, Floats, Rows, flat, floats

Samples: TypeAlias = Any
"""A number, a sequence of numbers or of rows, a mapping by name, or a data frame or its column."""

# The server's limits, the years 2 to 9998. Its refusal would end a stream.
EARLIEST, LATEST = -62_104_060_800.0, 253_370_764_800.0


class Table(NamedTuple):
    values: Block
    times: "Floats | None"
    names: Sequence[str] | None

    def as_json(self) -> dict[str, Any]:
        numbers: list[Any] = [None if math.isnan(value) else value for value in flat(self.values)]
        if isinstance(self.values, Rows):
            numbers = list(zip(*[iter(numbers)] * self.values.width, strict=True))
        return {"values": numbers} | ({} if self.times is None else {"times": self.times.tolist()})


def as_table(values: Samples, times: Any = None, names: Sequence[str] | None = None) -> Table:
    """Copy samples, as rows of the columns `names` or, with none, in the shape that they have."""
    if isinstance(values, float) and times is None and not names and not math.isinf(values):
        return Table(array("d", [values]), None, None)  # the rest would slow each `update`
    index = getattr(values, "index", None)
    clock = index if _holds_dates(index) else None
    if hasattr(values, "columns"):
        columns = {str(name): values[name] for name in values.columns}
        if clock is None:
            dated = next((name for name in columns if _holds_dates(columns[name])), None)
            clock = None if dated is None else columns.pop(dated)
        _require(names or (), columns)
        values = {name: columns[name] for name in names or columns}
    elif names and _is_named_row(values) and (len(names) > 1 or names[0] in values.index):
        _require(names, values.index)
        values = values[list(names)]
    if isinstance(values, Mapping):
        names = names or list(map(str, values))
        samples: Block = _by_name(values, names)
    else:
        samples = _by_position(_plain(values), len(names) if names else None)
    numbers = flat(samples)
    if any(map(math.isinf, numbers)):
        row = list(map(math.isinf, numbers)).index(True) * len(samples) // len(numbers)
        raise ValueError(f"sample {row} is infinite; mark a missing sample with NaN or None")
    clock = clock if times is None else times
    seconds = None if clock is None else _as_times(clock)
    if seconds is not None and len(seconds) != len(samples):
        raise ValueError(
            f"{len(samples):,} rows of samples need as many times, not {len(seconds):,}"
        )
    return Table(samples, seconds, names)


def _require(names: Sequence[str], columns: Container[str]) -> None:
    if absent := [name for name in names if name not in columns]:
        raise ValueError(f"the samples have no column {absent[0]!r}")


def is_named(values: Samples) -> bool:
    """Whether these are matched to a session's columns by name."""
    return isinstance(values, Mapping) or hasattr(values, "columns") or _is_named_row(values)


def _is_named_row(values: Samples) -> bool:
    """A row of a pandas frame, as `iloc` and `iterrows` give it."""
    return getattr(getattr(values, "index", None), "inferred_type", None) == "string"


def _plain(given: Any) -> list[Any]:
    if hasattr(given, "to_numpy") and hasattr(given, "tolist"):  # pandas has a None of its own
        given = given.to_numpy(dtype=object, na_value=None)
    if convert := getattr(given, "tolist", None) or getattr(given, "to_list", None):
        given = convert()
    return list(given) if _is_sequence(given) else [given]


def _is_sequence(given: Any) -> bool:
    return isinstance(given, Sequence | Iterator) and not isinstance(given, str | bytes | bytearray)


def _by_position(items: list[Any], width: int | None) -> Block:
    if not items or not (_is_sequence(items[0]) or getattr(items[0], "ndim", False)):
        if width and width > 1 and len(items) not in (0, width):
            raise ValueError(f"a row holds {width} samples, not {len(items)}")
        return _numbers(items) if width is None else Rows(_numbers(items), width)
    try:
        widths = set(map(len, items))
    except TypeError:
        raise ValueError("samples must be all numbers or all rows") from None
    numbers = _numbers(list(chain.from_iterable(items)))
    if width in (None, 1) and (widths == {1} or len(items) == 1):
        return numbers if width is None else Rows(numbers, 1)
    if len(widths) > 1 or 0 in widths or (width and widths != {width}):
        raise ValueError(f"rows must hold {width or 'equally many'} samples, not {sorted(widths)}")
    return Rows(numbers, widths.pop())


def _by_name(given: Mapping[Any, Any], names: Sequence[str]) -> Rows:
    """A name that is left out is missing."""
    if unknown := given.keys() - set(names):
        raise ValueError(f"the samples have a column {unknown.pop()!r} that is not expected")
    columns = {name: _numbers(_plain(column)) for name, column in given.items()}
    if len(lengths := set(map(len, columns.values()))) != 1:
        raise ValueError("the samples must be columns of one length")
    numbers = array("d", [math.nan]) * (lengths.pop() * len(names))
    for place, name in enumerate(names):
        if name in columns:
            numbers[place :: len(names)] = columns[name]
    return Rows(numbers, len(names))


def _numbers(items: list[Any]) -> Floats:
    try:
        return floats(items)
    except (TypeError, OverflowError) as error:
        raise ValueError(f"samples must be real numbers: {error}") from None


def _holds_dates(column: Any) -> bool:
    dtype = getattr(column, "dtype", None)
    return getattr(dtype, "kind", None) == "M" or str(dtype).startswith("Date")


def _as_times(given: Any) -> Floats:
    """Dates in an array or a frame that have no zone are UTC, as in the library."""
    if _holds_dates(given):
        if hasattr(given, "to_numpy"):
            given = given.to_numpy("datetime64[us]") if hasattr(given, "isna") else given.to_numpy()
        if (given != given).any():
            raise ValueError("a row of samples has no time")
        given = given.astype("datetime64[us]").astype("int64") / 1e6
    seconds = array("d", map(as_seconds, _plain(given)))
    if seconds and not EARLIEST <= min(seconds) <= max(seconds) <= LATEST:
        raise ValueError("a time is not a date; give Unix seconds, not milliseconds")
    return seconds


def as_seconds(moment: Any) -> float:
    """Unix seconds from a number, or from a datetime or ISO 8601 with a zone."""
    if isinstance(moment, float | int | Real) and math.isfinite(moment):
        return float(moment)
    date = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    if not isinstance(date, datetime) or date.utcoffset() is None:
        raise ValueError(f"the time {moment!r} is neither Unix seconds nor a date with a zone")
    return date.timestamp()
