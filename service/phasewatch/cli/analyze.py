"""`phasewatch analyze`."""

import re
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from phasewatch.cli.sources import Failures, Source, blaming, by_clock, expand
from phasewatch.cli.terminal import (
    USAGE,
    Bar,
    Failure,
    ahead,
    check_plot,
    compiling,
    numbered,
    save_plot,
    show,
    show_csv,
    show_json,
    tell,
)
from phasewatch.files.options import Request
from phasewatch.nature.options import MAX_WINDOW, AnalysisOptions
from phasewatch.pool import usable_cpus
from phasewatch.signals import durations
from phasewatch.signals.table import Table, TimeAxis

if TYPE_CHECKING:
    from phasewatch.nature.results import Nature

FIGURES = (
    *("samples", "verdict", "p_value", "nonlinearity", "nonlinearity_lower", "nonlinearity_upper"),
    *("determinism", "memory", "peakedness", "steps", "version", "seed", "summary"),
)
COUNT = re.compile(r"-?[0-9]{1,18}")


@dataclass(frozen=True)
class Study:
    reading: Request
    options: AnalysisOptions
    part: str
    together: bool


@dataclass(frozen=True)
class Window:
    """What gets one verdict."""

    source: Source
    channels: tuple[str, ...]
    span: range
    table: Table
    axis: TimeAxis

    @property
    def column(self) -> str:
        return " + ".join(self.channels)


def analyze_files(given: list[str], study: Study, form: str | None, plot: Path | None) -> None:
    """One verdict is told in full, and several are a table."""
    check_plot(plot)
    ends = _ends(study.part)
    paths = [path for source in given for path in expand(source)]
    failures = Failures(len(paths), form == "json")

    def windows_in(path: str) -> list[Window]:
        try:
            sources = by_clock(path, study.reading)
            return [window for one in sources for window in _windows(one, ends, study)]
        except Failure as failure:
            failures.add(path, failure)
            return []

    opening = windows_in(paths[0])
    several = len(paths) > 1 or len(opening) > 1
    if not several:
        failures.raise_any()
    form = form or ("text" if not several else "table" if sys.stdout.isatty() else "csv")

    # Imported only now, so that a mistake about the file is reported without waiting for Numba.
    from phasewatch.nature.analysis import warm_up

    with compiling():
        warm_up()
    if form == "csv":
        show_csv([("file", "channel", "start", *FIGURES)])
    table, introduced, cancel = [], None, threading.Event()
    with ExitStack() as stack:
        bar = stack.enter_context(Bar("Analysing", len(paths) if len(paths) > 1 else None))
        pool = stack.enter_context(ThreadPoolExecutor(usable_cpus()))
        stack.callback(cancel.set)

        def windows() -> Iterator[Window]:
            for number, path in enumerate(paths):
                yield from windows_in(path) if number else opening
                bar.advance(1)

        tasks = ahead(
            lambda window: pool.submit(_verdict, window, study, cancel), windows(), usable_cpus()
        )
        for number, (window, task) in enumerate(tasks, 1):
            task.exception()  # wait with the bar still showing
            with bar.aside():
                if form in ("csv", "table") and window.source is not introduced:
                    tell(*(introduced := window.source).introduction())
                try:
                    nature = task.result()
                except Failure as failure:
                    failures.add(window.source.path, failure)
                    continue
                _show(window, nature, form)
                table.append(_short_row(window, nature))
                if plot:
                    names = Path(window.source.path).stem, window.column
                    save_plot(
                        nature.plot(),
                        numbered(plot, number, len(paths), *names) if several else plot,
                    )
    if form == "table":
        show(
            *_aligned([("file", "channel", "verdict", "p", "nonlinearity", "determinism"), *table])
        )
    failures.raise_any()


def _ends(part: str) -> list[int | float | None]:
    """A count of samples as an int, and a time from the start as a float."""
    try:
        start, stop = part.split(":")
        return [
            int(end) if COUNT.fullmatch(end) else _seconds(end) if end else None
            for end in (start, stop)
        ]
    except ValueError:
        message = "--part: give two sample numbers or durations, as in 15000:17000 or 10s:1m"
        raise Failure(message, USAGE) from None


def _seconds(duration: str) -> float:
    return 0.0 if re.fullmatch("0[a-z]+", duration) else float(durations.seconds(duration))


def _windows(source: Source, ends: list[int | float | None], study: Study) -> list[Window]:
    span = range(source.first.total)[slice(*(_row(source, end) for end in ends))]
    if not span:
        total = source.first.total
        raise Failure(f"{source.name}: --part {study.part} holds none of its {total:,} samples.")
    if len(span) > MAX_WINDOW:
        raise Failure(
            f"{source.name}: {len(span):,} samples are more than one window's limit of "
            f"{MAX_WINDOW:,}. Use `phasewatch scan`, or choose some with --part 0:4096."
        )
    values, times, axis, passed = [], [], TimeAxis(), 0
    for block in source.blocks():
        axis.extend(block)
        if passed + len(block) > span.start:
            rows = slice(max(0, span.start - passed), span.stop - passed)
            values.append(block.values[rows])
            times += [] if block.times is None else [block.times[rows]]
        if (passed := passed + len(block)) >= span.stop:
            break
    table = replace(
        source.first,
        values=np.concatenate(values),
        times=np.concatenate(times) if times else None,
        start=axis.seconds(span.start) or 0.0,
    )
    groups = [source.channels] if study.together else [(name,) for name in source.channels]
    return [Window(source, channels, span, table, axis) for channels in groups]


def _row(source: Source, end: int | float | None) -> int | None:
    if not isinstance(end, float):
        return end
    first = source.first
    if first.times is not None:
        return sum(
            int(np.searchsorted(b.times, first.start + end))
            for b in source.blocks()
            if b.times is not None
        )
    if not first.rate:
        raise Failure(f"{source.name} has no clock. Give --part in samples, or add --rate.")
    return round(end * first.rate)


def _verdict(window: Window, study: Study, cancel: threading.Event) -> "Nature":
    from phasewatch.nature.analysis import analyze

    table, inputs = window.table, window.source.inputs
    options = study.options.model_dump(exclude_unset=True)
    if inputs:
        options["inputs"] = table.select(inputs).values
    with blaming(f"{window.source.name}: {window.column}"):
        return analyze(
            table.select(window.channels), start=window.span.start, cancel=cancel, **options
        )


def _show(window: Window, nature: "Nature", form: str) -> None:
    source, span = window.source, window.span
    if form == "json":
        show_json({**source.facts(), "column": window.column, **nature.model_dump(mode="json")})
    elif form == "csv":
        figures: dict[str, Any] = {name: getattr(nature, name) for name in FIGURES}
        figures["steps"] = " ".join(nature.steps)
        show_csv([(source.name, window.column, span.start, *figures.values())])
    elif form == "text":
        show(*source.introduction())
        if len(span) < source.first.total:
            show(f"From {window.axis.moment(span.start)} to {window.axis.moment(span.stop)}:")
        show(*str(nature).splitlines())


def _short_row(window: Window, nature: "Nature") -> tuple[str, ...]:
    figures = nature.p_value, nature.nonlinearity, nature.determinism
    cells = ("" if figure is None else f"{figure:.2f}" for figure in figures)
    return window.source.name, window.column, nature.verdict, *cells


def _aligned(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
