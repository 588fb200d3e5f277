"""Samples and their predictions as CSV, with numbers that read back exactly."""

import numpy as np
import orjson

from phasewatch.signals.samples import Floats

CSV_HEADER = b"index,value,next,lower,upper,score\n"


def csv_rows(start: int, values: Floats, rows: Floats) -> bytes:
    """One line a sample, numbered from `start`; NaN is an empty cell."""
    if not len(values):
        return b""
    # orjson formats floats many times faster than Python or NumPy does.
    text = orjson.dumps(np.column_stack((values, rows)), option=orjson.OPT_SERIALIZE_NUMPY)
    lines = text[2:-2].replace(b"null", b"").split(b"],[")
    return b"".join([b"%d,%b\n" % numbered for numbered in enumerate(lines, start)])
