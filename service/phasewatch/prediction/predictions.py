"""What a predictor answers to a run of samples: as arrays, a frame, a figure or CSV."""

import csv
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import orjson

from phasewatch.kernels.compiling import Floats
from phasewatch.signals.frames import date_column, make_frame
from phasewatch.signals.names import ONLY_CHANNEL, as_cell, positions
from phasewatch.signals.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIELDS = ("next", "lower", "upper", "score")
_MOST_DRAWN = 8


class Predictions:
    """Next, lower, upper and score for each sample: rows by channels, if those have names."""

    __slots__ = ("_table", "rows", "start")

    def __init__(self, table: Table, rows: Floats, start: int = 0) -> None:
        self._table = table
        self.rows = rows
        self.start = start
        """The index of the first row: how many the predictor had taken before."""

    @property
    def channels(self) -> tuple[str, ...] | None:
        return self._table.channels[: self.rows.shape[1]] if self.rows.ndim == 3 else None

    @property
    def values(self) -> Floats:
        """The samples, without the inputs."""
        return self._table.values[:, slice(self.rows.shape[1]) if self.channels else 0]

    @property
    def times(self) -> Floats | None:
        """Each row's time in seconds, if the rows came with a clock."""
        return self._table.clock()

    @property
    def next(self) -> Floats:
        """`next[i]` predicts the sample after `values[i]`."""
        return self.rows[..., 0]

    @property
    def lower(self) -> Floats:
        """The lower bound of each prediction's interval; NaN during warm-up."""
        return self.rows[..., 1]

    @property
    def upper(self) -> Floats:
        """The upper bound of each prediction's interval; NaN during warm-up."""
        return self.rows[..., 2]

    @property
    def score(self) -> Floats:
        """How surprising `values[i]` was: about one sample in 10**s scores s or more."""
        return self.rows[..., 3]

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        size = f"{len(self):,} samples"
        if self.channels:
            size = f"{len(self):,} rows of {len(self.channels)} channels"
        if not len(self):
            return f"Predictions({size})"
        following, lower, upper, score = self.rows[-1].flat[:4]
        return (
            f"Predictions({size}; last row{f' of {self.channels[0]}' if self.channels else ''}: "
            f"next={following:.6g}, lower={lower:.6g}, upper={upper:.6g}, score={score:.2f})"
        )

    def to_frame(self, library: str | None = None) -> Any:
        """A tidy pandas or Polars frame: index, time, channel, value, next, lower, upper, score.

        It is of the library that the rows came in, unless one is named, and has a time and a
        channel only if they did. The times of a pandas frame become its index again.
        """
        table, times, width = self._table, self.times, len(self.channels or ("",))
        library = library or table.library
        columns: dict[str, Any] = {"index": (self.start + np.arange(len(self))).repeat(width)}
        if times is not None:
            times = times.repeat(width)
            columns["time"] = date_column(times, library, table.zone) if table.dated else times
        if self.channels:
            columns["channel"] = list(self.channels) * len(self)
        columns["value"] = self.values.ravel()
        frame = make_frame(
            columns | dict(zip(FIELDS, self.rows.reshape(-1, 4).T, strict=True)), library
        )
        if times is None or table.library != "pandas":
            return frame
        return nw.maybe_set_index(nw.from_native(frame), "time").to_native()

    def plot(self, *channels: str) -> "Figure":
        """Draw the signal, its predictions and their intervals above the surprise score.

        A long run is drawn in outline, beside a close-up of its end. Of several channels, it draws
        those named, or else the first eight.
        """
        from phasewatch.plots.predictions import Run, draw

        names = self.channels or (ONLY_CHANNEL,)
        chosen = positions(channels or names[:_MOST_DRAWN], names)
        rows = self.rows.reshape(len(self), len(names), 4)
        runs = [Run(names[i], self._table.values[:, i], rows[:, i]) for i in chosen]
        return draw(runs, self.times, self._table.dated, self._table.zone)


def csv_header(
    channels: Sequence[str] | None = None, inputs: Sequence[str] = (), *, timed: bool = False
) -> bytes:
    """The line that names the columns of `csv_rows`: the values, then each channel's four."""
    names = ["value", *FIELDS]
    if channels:
        names = [*channels, *inputs, *(f"{name}.{field}" for name in channels for field in FIELDS)]
    cells = map(as_cell, names)
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(["index", *["time"] * timed, *cells])
    return line.getvalue().encode()


def csv_rows(start: int, values: Floats, rows: Floats, times: Floats | None = None) -> bytes:
    """One line a row, numbered from `start`; numbers read back exactly, and NaN is empty."""
    if not len(values):
        return b""
    clock = [] if times is None else [times]
    table = np.ascontiguousarray(np.column_stack((*clock, values, rows.reshape(len(rows), -1))))
    # orjson formats floats many times faster than Python or NumPy does.
    text = orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY)
    lines = text[2:-2].replace(b"null", b"").split(b"],[")
    return b"".join([b"%d,%b\n" % numbered for numbered in enumerate(lines, start)])
