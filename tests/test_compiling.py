"""Compiled code is cached on disk, and no state of that cache stops a kernel or misleads it."""

import importlib.util
import re
from pathlib import Path

import numba
import pytest

from phasewatch.kernels import cache as compiling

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

    def start():
        compiling.source_digest.cache_clear()
        spec = importlib.util.spec_from_file_location("kernel", tmp_path / "kernel.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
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
    (tmp_path / "compiling.py").write_text("from phasewatch.parts import (\n    a,\n    b,\n)\n")
    for name in "abc":
        (tmp_path / "parts" / f"{name}.py").write_text("SIZE = 1\n")
    start()
    (tmp_path / "parts" / "c.py").write_text("SIZE = 2\n")
    assert start()
    (tmp_path / "parts" / "b.py").write_text("SIZE = 2\n")
    assert [start(), start()] == [False, True]


def test_every_cached_kernel_uses_this_cache():
    files = Path(compiling.__file__).parents[1].rglob("*.py")
    plain = [file.name for file in files if re.search(r"@\w*jit\(.*cache=True", file.read_text())]
    assert not plain
