"""`phasewatch scan`."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from phasewatch.cli.moments import Axis
from phasewatch.cli.output import check_folder, check_plot, numbered, save_plot, show_json
from phasewatch.cli.progress import Bar, ahead
from phasewatch.cli.sources import Source, blaming, by_clock, expand, name_of
from phasewatch.cli.tally import Standing, Tally, ranking
from phasewatch.cli.terminal import Failure, compiling, show, tell
from phasewatch.files.options import Request
from phasewatch.monitor.options import MonitorOptions
from phasewatch.monitor.scan import dask_executor, scan
from phasewatch.monitor.timeline import Scan
from phasewatch.nature import analysis
from phasewatch.pool import usable_cpus
from phasewatch.prediction import predictor
from phasewatch.signals.table import Table

if TYPE_CHECKING:
    from phasewatch.report.findings import Findings

FILES_ON_A_CLUSTER = 8
DRAWN_SAMPLES = 30_000_000


@dataclass(frozen=True)
class Outputs:
    json: bool
    plot: Path | None
    report: Path | None


@dataclass(frozen=True)
class Scanned:
    source: Source
    found: Scan
    tally: Tally
    axis: Axis
    findings: "Findings | None"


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
                    results.append(self._scan(source, samples))
            except Failure as failure:
                results.append(failure)
            except Exception as error:
                if not self.executor:
                    raise
                # A cluster can fail in any way: a lost worker, or one without phasewatch.
                results.append(Failure(f"{name}: the cluster failed: {error!r}"))
        return results

    def _scan(self, source: Source, samples: int) -> Scanned:
        tally, axis = Tally(self.outputs.json), Axis(source.first)

        def blocks() -> Iterator[Table]:
            for block in source.blocks():
                axis.extend(block)
                yield block

        found = scan(
            blocks(),
            channels=source.channels,
            inputs=source.inputs,
            alarms=True,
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

            findings = gather(source.name, source.blocks(), found, self.options, source.first.notes)
        return Scanned(source, found, tally, axis, findings)


def scan_files(
    given: list[str],
    reading: Request,
    options: MonitorOptions,
    scheduler: str | None,
    outputs: Outputs,
) -> None:
    """Report on each file in the order given. One that fails does not stop the others."""
    check_plot(outputs.plot)
    check_folder("--report", outputs.report)
    paths = [path for source in given for path in expand(source)]
    standings: list[Standing] = []
    findings: list[Findings] = []
    failed: set[int] = set()
    ranked = "file"
    with ExitStack() as stack:
        executor = _connect(stack, scheduler) if scheduler else None
        with compiling():
            predictor.warm_up()
            analysis.warm_up()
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
                for result in results:
                    if isinstance(result, Failure):
                        failed.add(number)
                        tell(f"Error: {result}")
                        if outputs.json:
                            show_json({"file": name_of(path), "error": str(result)})
                        continue
                    _show(result, outputs.json)
                    source, found = result.source, result.found
                    several = len(results) > 1 or len(source.channels) > 1
                    ranked = "channel" if several else ranked
                    for channel in source.channels:
                        name = source.name + f": {channel}" * several
                        standings.append(result.tally.standing(channel, found, name))
                    findings += [result.findings] if result.findings else []
                    if plot := outputs.plot:
                        names = Path(path).stem, *source.channels[: len(results) > 1]
                        alone = len(paths) == len(results) == 1
                        if not _draw(
                            result, plot if alone else numbered(plot, number, len(paths), *names)
                        ):
                            failed.add(number)
    if len(standings) > 1 and not outputs.json:
        show(*ranking(standings, ranked))
    if outputs.report and findings:
        from phasewatch.report.page import html_report

        outputs.report.write_text(html_report(findings), encoding="utf-8")
    if failed:
        raise Failure(f"{len(failed):,} of {len(paths):,} files failed." * (len(paths) > 1))


def _connect(stack: ExitStack, scheduler: str) -> Executor:
    try:
        return stack.enter_context(dask_executor(scheduler))
    except (ImportError, OSError, ValueError) as error:
        raise Failure(f"--scheduler: {error}") from None


def _show(result: Scanned, as_json: bool) -> None:
    source, found, axis = result.source, result.found, result.axis
    if not as_json:
        return show(*source.introduction(), *result.tally.summary(found, axis))
    fields = source.facts() | found.model_dump(mode="json", exclude={"windows"})
    if axis.seconds(0) is not None:
        for event in fields["events"] + fields["alarms"]:
            event["seconds"] = axis.seconds(event["index"] - 1)
            event["onset_seconds"] = axis.seconds(event["onset"])
    sys.stdout.buffer.write(orjson.dumps(fields)[:-1] + b',"windows":[')
    sys.stdout.buffer.writelines(result.tally.json())
    sys.stdout.buffer.write(b"]}\n")
    return sys.stdout.buffer.flush()


def _draw(result: Scanned, path: Path) -> bool:
    source = result.source
    try:
        # A recording too long to hold is drawn without its trace.
        fits = source.first.total * len(source.first.channels) <= DRAWN_SAMPLES
        table = source.whole().select(source.channels) if fits else None
        save_plot(result.found.plot(table, source.first.rate), path)
    except Failure as failure:
        tell(f"Error: {failure}")
        return False
    return True
