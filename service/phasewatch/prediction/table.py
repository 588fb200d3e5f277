"""Rows and their predictions as CSV, with numbers that read back exactly."""

import csv
import io
from collections.abc import Sequence

import numpy as np
import orjson

from phasewatch.kernels.compiling import Floats
from phasewatch.signals.names import as_cell

FIELDS = ("next", "lower", "upper", "score")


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
    """One line a row, numbered from `start`; NaN is an empty cell."""
    if not len(values):
        return b""
    clock = [] if times is None else [times]
    table = np.ascontiguousarray(np.column_stack((*clock, values, rows.reshape(len(rows), -1))))
    # orjson formats floats many times faster than Python or NumPy does.
    text = orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY)
    lines = text[2:-2].replace(b"null", b"").split(b"],[")
    return b"".join([b"%d,%b\n" % numbered for numbered in enumerate(lines, start)])
