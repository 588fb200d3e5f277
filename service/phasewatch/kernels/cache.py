"""Numba's compiler with a disk cache that can be damaged, stale, full or absent.

Numba's own cache trusts its files, fails where it cannot write, and notices edits only to a
function's own file. Here an entry carries a hash of its code and of every source file that the
function's module imports. An entry that does not match is compiled again. Processes that need the
same entry compile it once between them.

This leans on Numba's private cache classes, which is why `pyproject.toml` bounds its version.
"""

import hashlib
import inspect
import pickle
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast, overload
from uuid import uuid4

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

from phasewatch.kernels.linking import economically

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from phasewatch([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_SEAL = hashlib.sha256().digest_size
_PATIENCE = 300  # seconds to wait for another process, which may have been suspended


@overload
def compiled(function: Function, /, **flags: Any) -> Function: ...
@overload
def compiled(**flags: Any) -> Callable[[Function], Function]: ...
def compiled(function: Any = None, /, **flags: Any) -> Any:
    """`njit(cache=True, nogil=True, **flags)`, as `@compiled` or `@compiled(fastmath=...)`."""
    if function is None:
        return partial(compiled, **flags)
    flags = {"nogil": True, "no_cfunc_wrapper": True, **flags}
    dispatcher = cast(Any, numba.njit(**flags)(function))
    with suppress(RuntimeError, OSError):  # no folder can be written, so every start compiles
        dispatcher._cache = _SealedCache(function)
    dispatcher.compile = partial(_compile, dispatcher)
    return dispatcher


def _compile(dispatcher: Any, signature: Any) -> Any:
    with global_compiler_lock, ExitStack() as stack:
        stack.enter_context(economically(dispatcher.targetctx.codegen()))
        if isinstance(dispatcher._cache, _SealedCache):
            stack.enter_context(dispatcher._cache._cache_file.reserved())
        return type(dispatcher).compile(dispatcher, signature)


@cache
def source_digest(file: Path) -> bytes:
    """A hash of a source file and of all that it imports from this package, however indirectly."""
    texts, waiting = {}, [file]
    while waiting:
        if (path := waiting.pop()) not in texts:
            texts[path], imported = _read(path)
            waiting += imported
    return hashlib.sha256("".join(texts.values()).encode()).digest()


@cache
def _read(file: Path) -> tuple[str, list[Path]]:
    """A file's text as it was when first asked for, and the files that it imports."""
    text, places = file.read_text("utf-8") if file.is_file() else "", []
    for module, names in _IMPORT.findall(text):
        place = _ROOT.joinpath(*module.split("."))
        places.append(place.with_suffix(".py"))
        places += [place / f"{name}.py" for name in re.findall(r"\w+", names) if place.is_dir()]
    return text, places


class _SealedCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        source = Path(inspect.getfile(function))
        self._cache_file: Any = _Entries(Path(self.cache_path, self._impl.filename_base), source)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full or read-only disk
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


class _Entries:
    """One file for each signature and kind of CPU: a seal, then the pickled code."""

    def __init__(self, stem: Path, source: Path) -> None:
        self._stem, self._source = stem, source
        # Taken at import, or an edit made since would put its seal on the older code.
        self._origin = numba.__version__.encode() + source_digest(source)

    def load(self, key: Any) -> Any:
        """From the cache, or from beside the source, where a read-only image may have it."""
        path = self._path(key)
        for place in (path, self._source.parent / "__pycache__" / path.name):
            with suppress(OSError):
                entry = place.read_bytes()
                if entry[:_SEAL] == self._seal(entry[_SEAL:]):
                    return pickle.loads(entry[_SEAL:])
        return None

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Wait while another process compiles this function. With no lock, both do the work."""
        path, deadline = Path(f"{self._stem}.lock"), time.monotonic() + _PATIENCE
        with ExitStack() as stack:
            with suppress(OSError, ImportError):
                import fcntl

                lock = stack.enter_context(path.open("w"))
                stack.callback(_remove, path)
                while time.monotonic() < deadline:
                    with suppress(BlockingIOError):
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    time.sleep(0.05)
            yield

    def save(self, key: Any, data: Any) -> None:
        code, draft = dumps(data), Path(f"{self._stem}.{uuid4().hex}.tmp")
        try:
            draft.write_bytes(self._seal(code) + code)
            draft.replace(self._path(key))
        finally:
            _remove(draft)

    def _path(self, key: Any) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _seal(self, code: bytes) -> bytes:
        return hashlib.sha256(self._origin + code).digest()


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
