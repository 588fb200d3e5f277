"""Work in progress: a few tasks ahead, and a bar that shows on a terminal and leaves no trace."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Self, TypeVar

from rich.console import Console
from rich.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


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
