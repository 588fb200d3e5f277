"""Talking to the user: results go to standard output, and all else to standard error."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

FAILED, USAGE, INTERRUPTED = 1, 2, 130
PATIENCE = 2.0


class Failure(Exception):
    """A mistake that the user can mend. It is shown without a traceback."""

    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status


def show(*lines: str) -> None:
    """Print a result."""
    print("\n".join(map(plain, lines)), flush=True)


def tell(*lines: str) -> None:
    """Print something that is no result."""
    print("\n".join(map(plain, lines)), file=sys.stderr, flush=True)


def plain(text: str) -> str:
    """The text with its control characters spelt out, so that a name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@contextmanager
def compiling() -> Iterator[None]:
    """Explain the wait, if loading the kernels takes long enough to be their compilation."""
    notice = threading.Timer(PATIENCE, tell, ["Compiling the kernels. Later runs will not wait."])
    notice.start()
    try:
        yield
    finally:
        notice.cancel()
