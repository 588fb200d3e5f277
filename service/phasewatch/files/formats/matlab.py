"""MAT files up to version 7, through SciPy. Those of version 7.3 are HDF5."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat
from scipy.io.matlab import MatlabFunction, MatlabOpaque

from phasewatch.files.block import Block
from phasewatch.files.errors import check_size
from phasewatch.files.options import Request
from phasewatch.files.series import read_arrays
from phasewatch.files.source import File


def read(file: File, request: Request) -> Iterator[Block]:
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
