"""`phasewatch scan`."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from phasewatch.cli.digest import Digest, Outputs, Scanned
from phasewatch.cli.output import check_folder, check_plot
from phasewatch.cli.progress import Bar, ahead
from phasewatch.cli.sources import Source, blaming, by_clock, expand
from phasewatch.cli.tally import Tally
from phasewatch.cli.terminal import Failure, compiling
from phasewatch.files.options import Request
from phasewatch.monitor.options import MonitorOptions
from phasewatch.monitor.scan import dask_executor, scan
from phasewatch.nature import analysis
from phasewatch.nature.options import MIN_WINDOW
from phasewatch.pool import usable_cpus
from phasewatch.signals.table import Table, TimeAxis

FILES_ON_A_CLUSTER = 8


@dataclass(frozen=True)
class Scanner:
    options: MonitorOptions
    outputs: Outputs
    executor: Executor | None
    cancel: threading.Event
    advance: Callable[[float], None]
    """It is told of the share of a file that was just finished."""

    def scan_file(self, path: str, reading: Request) -> list[Scanned | Failure]:
        """A result for each group of channels with the same clock."""
        try:
            sources = by_clock(path, reading)
        except Failure as failure:
            return [failure]
        samples = sum(source.first.total * len(source.channels) for source in sources)
        results: list[Scanned | Failure] = []
        for source in sources:
            name = source.name + f": {', '.join(source.channels)}" * (len(sources) > 1)
            try:
                with blaming(name):
                    results.append(self._scan(source, samples, reading.missing))
            except Failure as failure:
                results.append(failure)
            except Exception as error:
                if not self.executor:
                    raise
                # A cluster can fail in any way: a lost worker, or one without phasewatch.
                results.append(Failure(f"{name}: the cluster failed: {error!r}"))
        return results

    def _scan(self, source: Source, samples: int, markers: list[str]) -> Scanned:
        tally, axis = Tally(self.outputs.json), TimeAxis()

        def blocks() -> Iterator[Table]:
            for block in source.blocks():
                axis.extend(block)
                yield block

        found = scan(
            blocks(),
            channels=source.channels,
            inputs=source.inputs,
            alarms=self.outputs.alarms,
            executor=self.executor,
            progress=lambda finished: self.advance(finished / samples),
            on_window=None if self.outputs.plot or self.outputs.report else tally.add,
            cancel=self.cancel,
            **self.options.model_dump(exclude_unset=True),
        )
        for window in found.windows:
            tally.add(window)
        findings = None
        if self.outputs.report:
            from phasewatch.report.findings import gather

            notes = source.first.notes
            findings = gather(
                source.name, source.blocks(), found, self.options, notes, markers=markers
            )
        return Scanned(source, found, tally, axis, findings)


def scan_files(
    given: list[str],
    reading: Request,
    options: MonitorOptions,
    scheduler: str | None,
    outputs: Outputs,
) -> None:
    """Report on each file in the order given. One that fails does not stop the others."""
    # The interpreters that look after helper processes would import from the working folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    check_plot(outputs.plot)
    check_folder("--report", outputs.report)
    paths = [path for source in given for path in expand(source)]
    digest = Digest(outputs, len(paths))
    with ExitStack() as stack:
        executor = _connect(stack, scheduler) if scheduler else None
        with compiling():
            analysis.warm_up()
            scan(np.sin(np.arange(MIN_WINDOW) ** 2), rate=1, alarms=outputs.alarms)
        bar = stack.enter_context(Bar("Scanning", len(paths)))
        scanner = Scanner(options, outputs, executor, threading.Event(), bar.advance)
        # These threads read files and predict; the windows run on the shared pool or on Dask.
        at_once = FILES_ON_A_CLUSTER if executor else usable_cpus()
        files = stack.enter_context(ThreadPoolExecutor(at_once))
        stack.callback(scanner.cancel.set)
        tasks = ahead(lambda path: files.submit(scanner.scan_file, path, reading), paths, at_once)
        for number, (path, task) in enumerate(tasks, 1):
            results = task.result()
            with bar.aside():
                digest.add(path, number, results)
    digest.finish()


def _connect(stack: ExitStack, scheduler: str) -> Executor:
    try:
        return stack.enter_context(dask_executor(scheduler))
    except (ImportError, OSError, ValueError) as error:
        raise Failure(f"--scheduler: {error}") from None
