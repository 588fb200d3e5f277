"""A lock between processes that is cheap enough for every commit, since its file stays open."""

import os
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

POLL_SECONDS = 0.002

if sys.platform == "win32":
    import msvcrt

    def _set(descriptor: int, held: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set(descriptor: int, held: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)


class FileLock:
    """For one thread of a process at a time. The system releases it if the process dies."""

    def __init__(self, path: Path, patience: float) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, self._descriptor)
        self._patience = patience

    @contextmanager
    def held(self) -> Iterator[None]:
        """Raises TimeoutError if another process keeps it."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                _set(self._descriptor, True)
                break
            except (BlockingIOError, PermissionError):
                if time.monotonic() > deadline:
                    raise TimeoutError from None
                time.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            _set(self._descriptor, False)
