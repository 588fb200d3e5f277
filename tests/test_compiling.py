"""Compiled code is cached on disk, and no state of that cache stops a kernel or misleads it."""

import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path

import numba
import numpy as np
import pytest

from phasewatch.kernels import cache as compiling
from phasewatch.kernels.compiling import REAL, Struct, array, entry_point, overlay, record_at

KERNEL = """
from phasewatch.kernels.cache import compiled

@compiled
def double(x):
    return 2 * x
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Import a kernel afresh, as a new process would, and say whether the cache served it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernel.py").write_text(KERNEL)

    def start(meanwhile=lambda: None):
        compiling.source_digest.cache_clear()
        compiling._read.cache_clear()
        spec = importlib.util.spec_from_file_location("kernel", tmp_path / "kernel.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        meanwhile()
        assert module.double(21) == 42
        return bool(module.double.stats.cache_hits)

    return start


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:900] + bytes(99) + data[999:]],
    ids=["empty", "cut", "zeroed"],
)
def test_a_damaged_entry_is_compiled_again_and_replaced(start, tmp_path, damage):
    assert [start(), start()] == [False, True]
    (entry,) = (tmp_path / "cache").rglob("*.*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [start(), start()] == [False, True]


def test_an_entry_that_can_be_neither_read_nor_replaced_is_done_without(start, tmp_path):
    start()
    (entry,) = (tmp_path / "cache").rglob("*.*")
    entry.unlink()
    entry.mkdir()
    assert [start(), start()] == [False, False]
    assert list(entry.parent.iterdir()) == [entry]


def test_kernels_run_where_no_folder_can_be_written(start, tmp_path, monkeypatch):
    for name in ("cache", "__pycache__", "home"):
        (tmp_path / name).touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    assert [start(), start()] == [False, False]


def test_an_edit_to_a_file_that_is_imported_indirectly_compiles_again(start, tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "_ROOT", tmp_path)
    (tmp_path / "parts").mkdir()
    (tmp_path / "kernels").mkdir()
    imports = "from phasewatch.parts import (\n    a,\n    b,\n)\n"
    (tmp_path / "kernels" / "cache.py").write_text(imports)
    for name in "abc":
        (tmp_path / "parts" / f"{name}.py").write_text("SIZE = 1\n")
    start()
    (tmp_path / "parts" / "c.py").write_text("SIZE = 2\n")
    assert start()
    (tmp_path / "parts" / "b.py").write_text("SIZE = 2\n")
    assert [start(), start()] == [False, True]


def test_an_edit_after_the_import_does_not_seal_the_older_code(start, tmp_path):
    start(meanwhile=lambda: (tmp_path / "kernel.py").write_text(KERNEL + "EDITED = True\n"))
    assert not start()


def test_every_cached_kernel_uses_this_cache():
    files = Path(compiling.__file__).parents[1].rglob("*.py")
    plain = [file.name for file in files if re.search(r"@\w*jit\(.*cache=True", file.read_text())]
    assert not plain


def test_an_entry_beside_the_source_serves_an_empty_cache(start, tmp_path):
    start()
    (entry,) = (tmp_path / "cache").rglob("*.*")
    (tmp_path / "__pycache__").mkdir(exist_ok=True)
    entry.rename(tmp_path / "__pycache__" / entry.name)
    assert start()


class Mean(Struct):
    count: int
    total: float


class Means(Mean):
    first: Mean
    others: Sequence[Mean] = array(Mean, 2)
    table: np.ndarray = array(REAL, 2, 3)


@entry_point
def fill(memory):
    means = overlay(memory, Means)
    means.total, means.first.count, means.others[1].total, means.table[1, 2] = 1.0, 2, 3.0, 4.0


def test_numpy_and_kernels_see_a_struct_alike():
    memory = np.zeros(1, Means).view(float)
    fill(memory)
    means = record_at(memory, Means)
    assert np.flatnonzero(memory).tolist() == [1, 2, 7, 13]
    assert (means["first"]["count"], means["others"][1]["total"]) == (2, 3.0)


def test_a_struct_refuses_a_field_with_no_size():
    with pytest.raises(TypeError, match="each field of Loose"):

        class Loose(Struct):
            values: np.ndarray
