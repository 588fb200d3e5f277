"""Saved arrays: MATLAB's through SciPy, the text that Octave's `save` writes, and NumPy's.

MAT files of version 7.3 are HDF5.
"""

import math
import re
from collections.abc import Iterator
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from scipy.io import loadmat
from scipy.io.matlab import MatlabFunction, MatlabOpaque

from phasewatch.files.errors import check_size
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.series import read_arrays
from phasewatch.files.source import File, open_zip

NUMERIC = re.compile(r"(global )?(float |bool |u?int\d+ )?(scalar|matrix)|(double_)?range")


def read_matlab(file: File, request: Request) -> Iterator[Block]:
    with file.open() as stream:
        variables = loadmat(stream, squeeze_me=True)
    named = (item for item in variables.items() if not item[0].startswith("__"))
    arrays = [array for name, value in named for array in _arrays(name, value)]
    check_size(sum(array.size for _, array in arrays), request.limit)
    yield read_arrays(arrays, request)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """The numeric arrays in a variable, also those inside structures and cells."""
    if isinstance(value, MatlabFunction | MatlabOpaque):
        return
    array = np.asarray(value)
    if array.dtype.kind in "fiubc":
        yield name, array
    elif array.dtype.hasobject and array.ndim:
        for number, inner in enumerate(array.ravel("F"), 1):
            yield from _arrays(f"{name}{{{number}}}", inner)
    else:
        for field in array.dtype.names or ():
            yield from _arrays(f"{name}.{field}", array[field].item())


def read_octave(file: File, request: Request) -> Iterator[Block]:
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


def read_numpy(file: File, request: Request) -> Iterator[Block]:
    with file.open() as stream:
        if file.head.startswith(npy.MAGIC_PREFIX):
            arrays = [("", _checked(stream, request.limit))]
        else:
            arrays = list(_members(stream, request.limit))
    yield read_arrays(arrays, request)


def _members(stream: BinaryIO, limit: int) -> Iterator[tuple[str, NDArray[Any]]]:
    with open_zip(stream) as archive:
        check_size(sum(max(1, member.file_size // 8 - 16) for member in archive.infolist()), limit)
        for name in archive.namelist():
            with archive.open(name) as member:
                yield name.removesuffix(".npy"), _checked(member, limit)


def _checked(stream: IO[bytes], limit: int) -> NDArray[Any]:
    """The header's shape is checked before memory is taken for it."""
    first = npy.read_magic(stream) == (1, 0)
    shape, _, kind = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    check_size(math.prod(shape) * max(1, kind.itemsize // 8), limit)
    stream.seek(0)
    return np.asarray(npy.read_array(stream, allow_pickle=False))
