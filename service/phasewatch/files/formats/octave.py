"""The text that Octave's `save` writes: each variable under comments that name it."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasewatch.files.block import Block
from phasewatch.files.errors import check_size
from phasewatch.files.options import Request
from phasewatch.files.series import read_arrays
from phasewatch.files.source import File

NUMERIC = re.compile(r"(global )?(float |bool |u?int\d+ )?(scalar|matrix)|(double_)?range")


def read(file: File, request: Request) -> Iterator[Block]:
    check_size(file.size // 32, request.limit)  # Octave writes up to 25 characters a number
    variables = file.read().decode(errors="replace").split("# name: ")[1:]
    arrays, size = [], 0
    for name, array in (named for text in variables for named in _array(text, request)):
        check_size(size := size + array.size, request.limit)  # a range takes only three numbers
        arrays.append((name, array))
    yield read_arrays(arrays, request)


def _array(variable: str, request: Request) -> Iterator[tuple[str, NDArray[Any]]]:
    name, *lines = variable.splitlines()
    facts = dict(line[2:].partition(": ")[::2] for line in lines if line.startswith("# "))
    if not NUMERIC.fullmatch(kind := facts.get("type", "")):
        return
    words = " ".join(line for line in lines if not line.startswith("#")).split()
    values = np.array(["nan" if word == "NA" else word for word in words], np.float64)
    if kind.endswith("range"):
        first, last, step = values[:3]
        check_size(count := int((last - first) / step + 1e-9) + 1, request.limit)
        yield name, first + step * np.arange(count)
    elif dimensions := int(facts.get("ndims", 0)):  # the shape comes first, then column by column
        yield name, values[dimensions:].reshape(values[:dimensions].astype(int), order="F")
    else:
        yield name, values.reshape(int(facts.get("rows", 1)), int(facts.get("columns", 1)))
