"""`phasewatch scan`."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from phasewatch.cli.output import check_plot, save_plot, show_json
from phasewatch.cli.progress import Bar
from phasewatch.cli.sources import expand, facts, introduction, load, name_of
from phasewatch.cli.terminal import Failure, compiling, moment, show, tell
from phasewatch.files.options import FileOptions
from phasewatch.files.recording import Signal
from phasewatch.monitor.scan import dask_executor, scan
from phasewatch.monitor.timeline import Scan
from phasewatch.nature.analysis import warm_up
from phasewatch.nature.options import MonitorOptions
from phasewatch.pool import usable_cpus

Scanned = tuple[Signal, Scan]
FILES_ON_A_CLUSTER = 8
STRIP = 60
RANKED = 10
MARKS = {"linear": ".", "nonlinear": "#", "inconclusive": "?"}


class Standing(NamedTuple):
    """What places a file among the others, in order of weight."""

    nonlinear_share: float
    nonlinearity: float
    changes: int
    name: str


def scan_files(
    given: list[str],
    reading: FileOptions,
    options: MonitorOptions,
    scheduler: str | None,
    as_json: bool,
    plot: Path | None,
) -> None:
    """Report on each file in the order given. One that fails does not stop the others."""
    check_plot(plot)
    sources = [file for source in given for file in expand(source)]
    cancel = threading.Event()
    standings: list[Standing] = []
    with ExitStack() as stack:
        executor = _connect(stack, scheduler) if scheduler else None
        if not executor:
            with compiling():
                warm_up()
        bar = stack.enter_context(Bar("Scanning", len(sources)))

        def work(source: str) -> Scanned:
            signal = load(source, reading)
            try:
                return signal, scan(
                    signal.values,
                    executor=executor,
                    progress=lambda finished: bar.advance(finished / signal.values.size),
                    cancel=cancel,
                    **options.model_dump(),
                )
            except ValueError as error:
                raise Failure(f"{name_of(source)}: {error}.") from None
            except Exception as error:
                if not executor:
                    raise
                # A cluster can fail in any way: a lost worker, or one without phasewatch.
                raise Failure(f"{name_of(source)}: the cluster failed: {error!r}") from None

        # These threads only read files and wait; the windows run on the shared pool or on Dask.
        at_once = FILES_ON_A_CLUSTER if executor else usable_cpus()
        files = stack.enter_context(ThreadPoolExecutor(at_once))
        stack.callback(cancel.set)
        tasks = _in_order(lambda source: files.submit(work, source), sources, at_once)
        for source, task, picture in zip(sources, tasks, _plot_paths(plot, sources), strict=True):
            task.exception()  # wait with the bar still showing
            with bar.aside():
                if found := _report(source, task, as_json, picture):
                    standings.append(_standing(source, found))
    if len(standings) > 1 and not as_json:
        show(*_ranking(standings))
    if failures := len(sources) - len(standings):
        raise Failure(f"{failures:,} of {len(sources):,} files failed." if len(sources) > 1 else "")


def _connect(stack: ExitStack, scheduler: str) -> Executor:
    try:
        return stack.enter_context(dask_executor(scheduler))
    except (ImportError, OSError, ValueError) as error:
        raise Failure(f"--scheduler: {error}") from None


def _in_order(
    submit: Callable[[str], Future[Scanned]], sources: list[str], ahead: int
) -> Iterator[Future[Scanned]]:
    """Each file's task, with only a few started ahead, since each holds its samples in memory."""
    pending: deque[Future[Scanned]] = deque()
    for source in sources:
        pending.append(submit(source))
        if len(pending) > ahead:
            yield pending.popleft()
    yield from pending


def _plot_paths(plot: Path | None, sources: list[str]) -> list[Path | None]:
    """One picture a file: `out.png` for one file, `out-1-pump.png` and so on for several."""
    if plot is None or len(sources) == 1:
        return [plot] * len(sources)
    digits = len(str(len(sources)))
    return [
        plot.with_stem(f"{plot.stem}-{number:0{digits}}-{Path(source).stem[:60]}")
        for number, source in enumerate(sources, 1)
    ]


def _report(source: str, task: Future[Scanned], as_json: bool, plot: Path | None) -> Scan | None:
    """Print one file's result or its failure. The result is returned if all went well."""
    try:
        signal, found = task.result()
        if as_json:
            show_json({**facts(source, signal), **found.model_dump(mode="json")})
        else:
            show(*introduction(source, signal), *_summary(found, signal.rate))
        if plot:
            save_plot(found.plot(signal.values, signal.rate), plot)
    except Failure as failure:
        tell(f"Error: {failure}")
        if as_json and task.exception():
            show_json({"file": name_of(source), "error": str(failure)})
        return None
    return found


def _standing(source: str, found: Scan) -> Standing:
    share = fmean(window.verdict == "nonlinear" for window in found.windows)
    degree = fmean(window.nonlinearity or 0 for window in found.windows)
    return Standing(share, degree, len(found.events), name_of(source))


def _ranking(standings: list[Standing]) -> list[str]:
    top = sorted(standings, reverse=True)[:RANKED]
    return [
        "",
        f"Most nonlinear first ({len(top)} of {len(standings):,} files):",
        "  nonlinear windows  mean nonlinearity  changes  file",
        *("  {:17.0%}  {:17.2f}  {:7,}  {}".format(*standing) for standing in top),
    ]


def _summary(found: Scan, rate: float | None) -> list[str]:
    verdicts = [window.verdict for window in found.windows]
    counts = ", ".join(
        f"{n:,} {verdict} ({MARKS[verdict]})" for verdict, n in Counter(verdicts).most_common()
    )
    each = -(-len(verdicts) // STRIP)
    stretches = (Counter(verdicts[i : i + each]) for i in range(0, len(verdicts), each))
    strip = "".join(MARKS[stretch.most_common(1)[0][0]] for stretch in stretches)
    events = [
        f"  {str(event.kind).replace('_', ' ').capitalize()} near {moment(event.onset or 0, rate)},"
        f" raised at {moment(event.index, rate)}."
        for event in found.events
    ]
    return [f"  Windows: {counts}", f"  [{strip}]", *(events or ["  No change of nature."])]
