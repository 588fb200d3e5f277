"""Reading a file in a process of its own, which a hostile or damaged file cannot get out of.

Some libraries crash on a damaged file, unpack a few bytes to gigabytes, or open whatever path a
header names. Here they have bounded time and memory, and see no file outside the recording's
folder. This holds what a library does as designed; it is no defence against one that is subverted.
"""

import contextlib
import os
import pickle
import stat
import subprocess
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from phasewatch.files.errors import UnreadableFile
from phasewatch.files.formats.registry import FORMATS, Format, explained
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.source import File

SECONDS = 120
OWN_MEMORY = 500 << 20  # beyond what the libraries take when imported
MEMORY_A_SAMPLE = 64
# Each thread's stack and buffers would count against the memory.
THREADS = {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "2"}
ANY_ZONE = {"POLARS_IGNORE_TIMEZONE_PARSE_ERROR": "1"}  # Arrow allows +05:30, and Polars does not
LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def read_isolated(kind: Format, file: File, request: Request) -> Iterator[Block]:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((kind.name, file, request)),
            capture_output=True,
            timeout=SECONDS,
            env=os.environ | THREADS | ANY_ZONE,
            check=True,
        )
    except subprocess.SubprocessError:
        raise UnreadableFile(
            f"The {kind.name} file is damaged, or unpacks to more than {request.limit:,} samples."
        ) from None
    answer = pickle.loads(done.stdout)
    if isinstance(answer, UnreadableFile):
        raise answer
    yield from answer


def _limit_memory(allowed: int) -> None:
    with contextlib.suppress(ImportError, AttributeError, ValueError, OSError):  # only on Linux
        import resource

        allowed += psutil.Process().memory_info().data
        resource.setrlimit(resource.RLIMIT_DATA, (allowed, allowed))


def _confine(folder: Path) -> None:
    """From now on, files other than code and those in the folder seem not to exist."""
    standard, real_stat = Path(sysconfig.get_path("stdlib")), os.stat

    def check(name: Any) -> None:
        if isinstance(name, int):
            return
        path = Path(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100 - the user's links hold
        installed = path.is_relative_to(standard) or LIBRARY_FOLDERS.intersection(path.parts)
        code = path.suffix in (".py", ".pyc") and any(map(path.is_relative_to, sys.path))
        if not (path.parent == folder or installed or code or str(path) == os.devnull):
            raise FileNotFoundError(2, "No such file or directory", name)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            check(arguments[0])
        elif event in ("socket.connect", "socket.getaddrinfo"):
            raise PermissionError("a recording may not use the network")

    def hiding_stat(path: Any, **options: Any) -> os.stat_result:
        found = real_stat(path, **options)
        if not stat.S_ISDIR(found.st_mode):
            check(path)
        return found

    sys.addaudithook(audit)
    os.stat = hiding_stat  # or a message could tell that a file exists


def _serve() -> None:
    name, file, request = pickle.load(sys.stdin.buffer)
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the libraries print
    warnings.simplefilter("ignore")
    kind = next(kind for kind in FORMATS if kind.name == name)
    answer: list[Block] | UnreadableFile
    try:
        with explained(kind.name, file, request):
            read = kind.reader()
            _limit_memory(OWN_MEMORY + 2 * file.size + MEMORY_A_SAMPLE * request.limit)
            _confine(file.path.parent)
            answer = list(read(file, request))
    except UnreadableFile as refusal:
        answer = refusal
    with output:
        pickle.dump(answer, output, protocol=5)


if __name__ == "__main__":
    _serve()
