"""What a command puts out: results to standard output or to files, all else to standard error."""

import csv
import io
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import orjson

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FAILED, USAGE, INTERRUPTED = 1, 2, 130
PATIENCE = 2.0
Item = TypeVar("Item")
Result = TypeVar("Result")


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


def show_json(fields: dict[str, Any]) -> None:
    """Print one object on one line, in UTF-8 whatever the locale. NaN becomes null."""
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    sys.stdout.buffer.write(orjson.dumps(fields, option=options))
    sys.stdout.buffer.flush()


def show_csv(rows: Iterable[Iterable[Any]]) -> None:
    """Print rows in UTF-8. Text stays text in a spreadsheet, and on a terminal."""
    from phasewatch.signals.names import as_cell

    text = io.StringIO()
    cells = ([as_cell(plain(c)) if isinstance(c, str) else c for c in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    sys.stdout.buffer.write(text.getvalue().encode())
    sys.stdout.buffer.flush()


def check_output(flag: str, path: Path | None, *suffixes: str) -> None:
    """Find out before the work that its result cannot be saved, or would replace a recording."""
    if path and path.suffix.lower() not in suffixes:
        raise Failure(f"{flag}: the name must end in {' or '.join(suffixes)}", USAGE)
    if path and not path.parent.is_dir():
        raise Failure(f"{flag}: there is no folder {path.parent}", USAGE)


def check_plot(path: Path | None) -> None:
    check_output("--plot", path, ".png", ".svg", ".pdf", ".jpg")
    if path and not find_spec("matplotlib"):
        raise Failure("--plot needs Matplotlib: pip install matplotlib")


def numbered(plot: Path, number: int, count: int, *names: str) -> Path:
    """The picture of one result among `count`: `out-1-pump.png` for `out.png`."""
    words = "-".join(re.sub(r"[^\w.-]+", "_", name)[:40] for name in names)
    return plot.with_stem(f"{plot.stem}-{number:0{len(str(count))}}-{words}")


def save_plot(figure: "Figure", path: Path) -> None:
    try:
        figure.savefig(path, dpi=130)
    except OSError as error:
        raise Failure(f"{path}: {error.strerror}.") from None


def ahead(
    submit: Callable[[Item], Future[Result]], items: Iterable[Item], count: int
) -> Iterator[tuple[Item, Future[Result]]]:
    """Each item's task in order, with only a few started ahead, since each holds its samples."""
    pending: deque[tuple[Item, Future[Result]]] = deque()
    for item in items:
        pending.append((item, submit(item)))
        if len(pending) > count:
            yield pending.popleft()
    yield from pending


class Bar:
    def __init__(self, label: str, total: float | None, hidden: bool = False) -> None:
        from rich.console import Console  # which --help does without
        from rich.progress import Progress

        console = Console(stderr=True)
        self._progress = Progress(
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=hidden or not console.file.isatty(),
        )
        self._task = self._progress.add_task(label, total=total)

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def advance(self, amount: float) -> None:
        self._progress.advance(self._task, amount)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Take the bar off the screen while something is printed."""
        self.__exit__()
        yield
        self.__enter__()
