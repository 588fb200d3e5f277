"""pandas and Polars frames, in and out."""

import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import narwhals as nw
import numpy as np
from pydantic import BaseModel

from phasewatch.signals.names import ONLY_CHANNEL, positions
from phasewatch.signals.samples import Floats, as_rows
from phasewatch.signals.times import as_times, zone_carried
from phasewatch.signals.zone_names import zone_info
from phasewatch.signals.zones import local_seconds, zone_of, zone_with


def is_frame(values: Any) -> bool:
    """Whether this is a data frame or one of its columns."""
    return nw.dependencies.is_into_dataframe(values) or nw.dependencies.is_into_series(values)


def read_frame(native: Any, channels: Sequence[str] | None) -> dict[str, Any]:
    """The fields of a `Table`. The clock is a time index, or else the first column of dates."""
    frame = nw.from_native(native, eager_only=True, allow_series=True)
    if isinstance(frame, nw.Series):
        name = channels[0] if channels and len(channels) == 1 else frame.name
        frame = frame.alias(ONLY_CHANNEL if name in (None, "") else str(name)).to_frame()
    columns = {str(column.name): column for column in frame.iter_columns()}
    clock = _time_index(frame)
    if clock is None:
        dates = [n for kind in (nw.Datetime, nw.Date) for n in columns if columns[n].dtype == kind]
        clock = columns.pop(dates[0]) if dates else None
    if channels:
        positions(channels, list(columns))
    names = tuple(channels or columns)
    if not names:
        raise ValueError("the data frame has no column of samples")
    values = np.column_stack([_numbers(name, columns[name]) for name in names])
    fields = {"channels": names, "library": frame.implementation.value}
    return {"values": as_rows(values, len(names)), **fields, **_read_clock(clock)}


def read_times(given: Any) -> dict[str, Any]:
    """The clock of a `Table`, from a column of dates or what `as_times` reads."""
    column = given.to_series() if hasattr(given, "tz") else given  # an index of pandas
    if nw.dependencies.is_into_series(column):
        clock = nw.from_native(column, series_only=True)
        if clock.dtype in (nw.Datetime, nw.Date):
            return _read_clock(clock)
    times = as_times(given)
    return {"times": times, "dated": True, "zone": zone_carried(given, times)}


def make_frame(columns: Mapping[str, Any], library: str | None) -> Any:
    """A frame of these columns. With no `library`: pandas if that is in use, or else Polars."""
    backend: Any = library or ("pandas" if "pandas" in sys.modules else "polars")
    native = {name: nw.to_native(cells, pass_through=True) for name, cells in columns.items()}
    frame = nw.from_dict(native, backend=backend)
    return frame.to_native()


def date_column(times: Floats, library: str | None, zone: str | None = "UTC") -> Any:
    """Unix seconds as a column of dates for `make_frame`, to the microsecond."""
    dates = np.rint(times * 1e6).astype("datetime64[us]")
    column = nw.from_native(make_frame({"time": dates}, library))["time"]
    if not zone:
        return column.to_native()
    column = column.dt.replace_time_zone("UTC")
    if column.implementation.is_pandas():
        return column.to_native().dt.tz_convert(zone_info(zone))
    if zone[0] in "+-" and (known := times[np.isfinite(times)]).size:  # Polars knows only names
        zone = zone_with(known, (local_seconds(known, zone) - known).round(), named=True)
    return column.dt.convert_time_zone("UTC" if zone[0] in "+-" else zone).to_native()


def records_frame(kind: type[BaseModel], records: Sequence[BaseModel], library: str | None) -> Any:
    """One row a record, one column a field."""
    columns = {name: [getattr(record, name) for record in records] for name in kind.model_fields}
    for name, cells in columns.items():
        if date := next((cell for cell in cells if isinstance(cell, datetime)), None):
            seconds = np.array([cell.timestamp() if cell else np.nan for cell in cells])
            columns[name] = date_column(
                seconds, library, zone_of(date.tzinfo or UTC, np.array([date.timestamp()]))
            )
    return make_frame(columns, library)


def _time_index(frame: nw.DataFrame[Any]) -> nw.Series[Any] | None:
    index = nw.maybe_get_index(frame)
    if index is not None and hasattr(index, "to_timestamp"):  # periods
        index = index.to_timestamp()
    if index is None or index.dtype.kind not in "Mm":
        return None
    return nw.from_native(index.to_series(), series_only=True)  # type: ignore[no-any-return]


def _read_clock(clock: nw.Series[Any] | None) -> dict[str, Any]:
    if clock is None:
        return {}
    if clock.null_count():
        raise ValueError(f"row {clock.is_null().arg_true()[0]} has no time")
    if clock.dtype == nw.Duration:
        return {"times": clock.to_numpy() / np.timedelta64(1, "s")}
    # A column of pandas may have any library's zone.
    if clock.implementation.is_pandas() and (info := getattr(clock.to_native().dtype, "tz", None)):
        times = as_times(clock.to_native().dt.tz_convert(None))
        return {"times": times, "dated": True, "zone": zone_of(info, times)}
    if zone := getattr(clock.dtype, "time_zone", None):
        clock = clock.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return {"times": as_times(clock.to_numpy()), "dated": True, "zone": zone}


def _numbers(name: str, column: nw.Series[Any]) -> Any:
    if not (column.dtype.is_numeric() or column.dtype == nw.Boolean or column.is_null().all()):
        raise ValueError(f"samples must be real numbers, but column {name!r} holds {column.dtype}")
    return column.cast(nw.Float64).to_numpy()
