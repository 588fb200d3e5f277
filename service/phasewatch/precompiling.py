"""Compiles on the other cores too, the first time that anything has to be compiled.

Numba compiles one function at a time in a process. So other processes run the warm-ups of the
packages that have been imported, and this one finds their kernels in the cache when it gets there.
"""

import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core import event

from phasewatch.pool import usable_cpus

_PACKAGES = ("alarms", "nature", "forecasting", "prediction")
_HELPER = """
import gc, pkgutil, sys
from phasewatch import precompiling
precompiling.HELPERS.enabled = False
gc.disable()
for name in sys.argv[1:]:
    pkgutil.resolve_name(name)()
"""


class _Helpers(event.Listener):
    def __init__(self) -> None:
        self.waiting: list[str] = []
        # A frozen or embedded program may have no interpreter to start.
        self.enabled = bool(sys.executable) and not getattr(sys, "frozen", False)

    def on_start(self, compiling: Any) -> None:
        if self.enabled and self.waiting and _is_ours(compiling.data["dispatcher"]):
            names, self.waiting = sorted(self.waiting, key=_turn), []
            count = min(len(names), usable_cpus() - 1)
            for first in range(count):
                with suppress(OSError, RuntimeError):  # a sandbox may forbid processes or threads
                    _start(names[first::count])

    def on_end(self, compiling: Any) -> None:
        pass


HELPERS = _Helpers()
event.register("numba:compile", HELPERS)


def compiled_ahead(warm_up: Callable[[], None]) -> Callable[[], None]:
    """Mark a function that runs its package's usual kernels, for another process to call."""
    HELPERS.waiting.append(f"{warm_up.__module__}:{warm_up.__name__}")
    return warm_up


def _turn(name: str) -> int:
    """Helpers begin with what this process will need last, so that neither waits for the other."""
    return sum(turn for turn, package in enumerate(_PACKAGES) if f".{package}." in name)


def _is_ours(dispatcher: Any) -> bool:
    """Whether it is a kernel of this package, with a cache through which work can be shared."""
    return bool(dispatcher.__module__.startswith("phasewatch.") and dispatcher.stats.cache_path)


def _start(names: list[str]) -> subprocess.Popen[bytes]:
    path = os.pathsep.join(folder for folder in sys.path if folder and isinstance(folder, str))
    helper = subprocess.Popen(
        [sys.executable, "-P", "-c", _HELPER, *names],
        env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,  # whatever fails there is met again, and reported, here
    )
    atexit.register(helper.kill)
    threading.Thread(target=helper.wait, daemon=True).start()  # which reaps it
    return helper
