"""NumPy's NPY and NPZ files."""

import math
from collections.abc import Iterator
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from phasewatch.files.errors import check_size
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.series import read_arrays
from phasewatch.files.source import File, open_zip


def read(file: File, request: Request) -> Iterator[Block]:
    with file.open() as stream:
        if file.head.startswith(npy.MAGIC_PREFIX):
            arrays = [("", _array(stream, request.limit))]
        else:
            arrays = list(_members(stream, request.limit))
    yield read_arrays(arrays, request)


def _members(stream: BinaryIO, limit: int) -> Iterator[tuple[str, NDArray[Any]]]:
    with open_zip(stream) as archive:
        check_size(sum(max(1, member.file_size // 8 - 16) for member in archive.infolist()), limit)
        for name in archive.namelist():
            with archive.open(name) as member:
                yield name.removesuffix(".npy"), _array(member, limit)


def _array(stream: IO[bytes], limit: int) -> NDArray[Any]:
    """The header's shape is checked before memory is taken for it."""
    first = npy.read_magic(stream) == (1, 0)
    shape, _, kind = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    check_size(math.prod(shape) * max(1, kind.itemsize // 8), limit)
    stream.seek(0)
    return np.asarray(npy.read_array(stream, allow_pickle=False))
