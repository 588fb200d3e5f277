"""HDF5 files, and so MAT files of version 7.3, through h5py."""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from phasewatch.files.errors import check_size
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.series import RATE_NAME, read_arrays
from phasewatch.files.source import File

NOT_NUMBERS = (b"char", b"function_handle", b"string", b"datetime", b"table")  # MATLAB's classes
PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset")


def read(file: File, request: Request) -> Iterator[Block]:
    with file.open() as stream, h5py.File(stream) as root:
        nodes = [("", root)]
        root.visititems(lambda *node: nodes.append(node))  # follows no link, so none to other files
        nodes = [(path.replace("/", "."), n) for path, n in nodes if "#subsystem#" not in path]
        datasets = [(name, node) for name, node in nodes if _holds_numbers(node)]
        check_size(sum(max(node.size, node.nbytes // 8) for _, node in datasets), request.limit)
        arrays = [(name, _values(node)) for name, node in datasets]
        arrays += [rate for name, node in nodes for rate in _rates(name, node)]
        units = {name: unit for name, node in datasets if (unit := _unit(node))}
    yield read_arrays(arrays, request, units)


def _holds_numbers(node: Any) -> bool:
    """Datasets whose values lie in other files are passed over."""
    return (
        isinstance(node, h5py.Dataset)
        and not (node.external or node.is_virtual or node.dtype.hasobject or not node.size)
        and node.attrs.get("MATLAB_class") not in NOT_NUMBERS
        and "MATLAB_empty" not in node.attrs
    )


def _values(node: Any) -> NDArray[Any]:
    """With the marker and the scale applied that netCDF's conventions give as attributes."""
    values = np.asarray(node[()])
    facts = {key: np.ravel(node.attrs[key]) for key in PACKING if key in node.attrs}
    facts = {key: fact for key, fact in facts.items() if fact.size and fact.dtype.kind in "fiu"}
    if not facts or values.dtype.kind not in "fiu":
        return values
    missing = np.isin(values, [*facts.get("_FillValue", ()), *facts.get("missing_value", ())])
    scale, offset = facts.get("scale_factor", [1])[0], facts.get("add_offset", [0])[0]
    return np.where(missing, np.nan, values.astype(np.float64) * scale + offset)


def _rates(name: str, node: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    for key in node.attrs:
        if RATE_NAME.fullmatch(word := key.replace(" ", "_")):
            yield f"{name}.{word}".lstrip("."), np.asarray(node.attrs[key])


def _unit(node: Any) -> str | None:
    unit = node.attrs.get("units", node.attrs.get("unit"))
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else unit
    return unit if isinstance(unit, str) else None
