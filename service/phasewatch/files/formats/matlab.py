"""A program that turns the MAT file on its standard input into an NPZ file on its output.

Its argument is the most samples to decode. On failure it prints the reason instead.
"""

import contextlib
import io
import os
import sys
import zipfile
from collections.abc import Iterator
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each thread's buffers would count against the memory

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat

OWN_MEMORY = 400 << 20


def arrays_in(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """The numeric arrays in a variable, also those inside structures and cells."""
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from arrays_in(f"{name}.{field}".lstrip("."), inner)
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        for number, inner in enumerate(value, 1):
            yield from arrays_in(f"{name}{{{number}}}", inner)
    elif (array := np.asarray(value)).dtype.kind in "fiubc" and not name.startswith("__"):
        yield name, array


def convert(data: bytes, limit: int) -> bytes:
    # A few compressed bytes may unpack to gigabytes. Not every system has such a limit to set.
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        allowed = OWN_MEMORY + 2 * len(data) + 24 * limit
        resource.setrlimit(resource.RLIMIT_DATA, (allowed, allowed))
    arrays: dict[str, Any] = dict(arrays_in("", loadmat(io.BytesIO(data), simplify_cells=True)))
    if sum(array.size for array in arrays.values()) > limit:
        raise MemoryError
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:  # savez would refuse a variable called "file"
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return packed.getvalue()


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(convert(sys.stdin.buffer.read(), int(sys.argv[1])))
    except Exception as error:
        too_large = f"it unpacks to more than {int(sys.argv[1]):,} samples, which is the limit"
        print(too_large if isinstance(error, MemoryError) else error)
        sys.exit(1)
