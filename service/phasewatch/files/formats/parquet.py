"""Parquet files, through Polars."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from phasewatch.files.channels import Channel, Role, runs_of, with_roles
from phasewatch.files.errors import UnreadableFile, check_size, printable
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.source import File
from phasewatch.files.tables import Columns, tabulate
from phasewatch.files.text.cells import Kind, kind_of
from phasewatch.files.times import find_times
from phasewatch.signals.samples import Counts
from phasewatch.signals.zone_names import zone_name


def read(file: File, request: Request) -> Iterator[Block]:
    lazy = pl.scan_parquet(file.read())
    check_size(lazy.select(pl.len()).collect().item(), request.limit)
    frame = lazy.select(~pl.selectors.nested() & ~pl.selectors.binary()).collect()
    zones = [getattr(kind, "time_zone", None) for kind in frame.dtypes]
    frame = frame.with_columns(_in_utc(c) for c, zone in zip(frame, zones, strict=True) if zone)
    channels = with_roles(
        [Channel(column.name, _role(column)) for column in frame],
        [runs_of(_floats(c).to_numpy()) if _role(c) is Role.SIGNAL else None for c in frame],
    )

    def numbers(position: int, rows: Counts | None) -> pl.Series:
        column = frame[:, position] if rows is None else frame[:, position].gather(rows)
        if _role(column) is not Role.SIGNAL:
            raise UnreadableFile(f"'{printable(column.name)}' holds {column.dtype}, not numbers.")
        return _floats(column)

    stamps = {i: column for i, column in enumerate(frame) if _role(column) is Role.CLOCK}
    times, clock = find_times(channels, stamps, lambda i: _floats(frame[:, i]).to_numpy(), request)
    if times and clock is not None and (zone := zones[clock]):
        times = replace(times, zone=zone_name(zone))
    cells = frame.rename({name: str(position) for position, name in enumerate(frame.columns)})
    yield tabulate(Columns(channels, cells, numbers, times), request)


def _role(column: pl.Series) -> Role:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return Role.SIGNAL
    first = column[:100].drop_nulls().first()
    stamped = isinstance(first, str) and kind_of(first) is Kind.STAMP
    return Role.CLOCK if stamped or column.dtype.is_temporal() else Role.OTHER


def _in_utc(column: pl.Series) -> pl.Series:
    """Polars can carry a zone such as +05:30, but not work in it."""
    return column.to_physical().cast(pl.Datetime(column.dtype.time_unit, "UTC"))  # type: ignore[attr-defined]


def _floats(column: pl.Series) -> pl.Series:
    return column.cast(pl.Float64)
