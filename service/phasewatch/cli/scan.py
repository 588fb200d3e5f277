"""`phasewatch scan`: running it on each file, and what it prints and saves."""

import os
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import orjson

from phasewatch.alarms.alarm import DRIFT_KINDS, Alarm, Contribution, figures
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.cli.sources import Failures, Source, blaming, by_clock, expand
from phasewatch.cli.terminal import (
    Bar,
    Failure,
    ahead,
    check_output,
    check_plot,
    compiling,
    numbered,
    save_plot,
    show,
)
from phasewatch.files.options import Request
from phasewatch.monitor.options import MonitorOptions
from phasewatch.monitor.scan import dask_executor, scan
from phasewatch.monitor.timeline import Scan, WindowNotes, said_of
from phasewatch.nature import analysis
from phasewatch.nature.options import MIN_WINDOW
from phasewatch.pool import usable_cpus
from phasewatch.signals.names import ChannelKind, positions
from phasewatch.signals.table import Table, TimeAxis

if TYPE_CHECKING:
    from phasewatch.report.findings import Findings

STRIP = 60
RANKED = 10
PARTS = 8  # channels of one alarm
MARKS = {"linear": ".", "nonlinear": "#", "inconclusive": "?"}
CHUNK = 2**20
DRAWN_SAMPLES = 30_000_000
FILES_ON_A_CLUSTER = 8


class Standing(NamedTuple):
    """What places a channel among the others, in order of weight."""

    nonlinear_share: float
    nonlinearity: float
    alarms: int
    changes: int
    name: str


class Tally:
    """A byte for each window, and its JSON on the disk: a day of EEG has close to a million."""

    def __init__(self, with_json: bool) -> None:
        self.marks: dict[str, bytearray] = defaultdict(bytearray)
        self.notes = WindowNotes()
        self.nonlinearity: dict[str, float] = defaultdict(float)
        self._json = SpooledTemporaryFile(CHUNK) if with_json else None  # noqa: SIM115

    def add(self, window: WindowVerdict) -> None:
        if self._json is not None:
            self._json.write(b"," * bool(self.marks) + window.model_dump_json().encode())
        self.notes.add(window)
        self.marks[window.channel] += MARKS[window.verdict].encode()
        self.nonlinearity[window.channel] += window.nonlinearity or 0

    def json(self) -> Iterator[bytes]:
        """The windows, with commas between them. It can be had once."""
        assert self._json is not None
        with self._json as spool:
            spool.seek(0)
            yield from iter(lambda: spool.read(CHUNK), b"")

    def summary(self, found: Scan, axis: TimeAxis, sought: bool) -> list[str]:
        """`sought` is whether alarms other than drift were."""
        lines = [f"  Note: {note}" for note in self.notes.sentences()]
        lines += [f"  {line}" for line in said_of(found.kinds)]
        for channel in found.channels:
            marks = self.marks.get(channel, bytearray()).decode()
            named = f" of {channel}" * (len(found.channels) > 1)
            verdicts = {mark: verdict for verdict, mark in MARKS.items()}
            counts = (
                f"{n:,} {verdicts[mark]} ({mark})" for mark, n in Counter(marks).most_common()
            )
            lines.append(f"  Windows{named}: {', '.join(counts) or 'none, since it is too short'}")
            if each := -(-len(marks) // STRIP):
                stretches = (Counter(marks[i : i + each]) for i in range(0, len(marks), each))
                lines.append(f"  [{''.join(part.most_common(1)[0][0] for part in stretches)}]")
        lines += [line for alarm in found.alarms for line in _told(alarm, found, axis)]
        if not found.events and any(len(marks) > 1 for marks in self.marks.values()):
            lines.append("  No change of nature.")
        return lines if found.alarms or not sought else [*lines, "  No alarm."]


def ranking(standings: list[Standing], what: str) -> list[str]:
    top = sorted(standings, reverse=True)[:RANKED]
    return [
        "",
        f"Most nonlinear first ({len(top)} of {len(standings):,} {what}s):",
        f"  nonlinear windows  mean nonlinearity  alarms  changes  {what}",
        *("  {:17.0%}  {:17.2f}  {:6,}  {:7,}  {}".format(*standing) for standing in top),
    ]


def _told(alarm: Alarm, found: Scan, axis: TimeAxis) -> list[str]:
    """When it was, its sentence, and the facts that the sentence leaves out."""
    kind = alarm.kind.replace("_", " ").capitalize()
    where = f" in {', '.join(alarm.channels)}" * (len(found.channels) > 1)
    when = f"near {axis.moment(alarm.onset)}, raised at {axis.moment(alarm.index - 1)}"
    if alarm.gap:
        when = f"from {axis.label(alarm.onset, -alarm.gap)} to {axis.moment(alarm.onset)}"
    elif alarm.end is not None and (alarm.outcome == "accepted" or alarm.kind not in DRIFT_KINDS):
        how = "accepted" if alarm.outcome == "accepted" else "over"
        when += f", {how} at {axis.moment(alarm.end)}"
    elif alarm.kind not in DRIFT_KINDS:
        when += ", open at the end"
    lines = [alarm.summary]
    if len(alarm.contributions) > 1 and not alarm.gap:
        lines += [_part(part, axis) for part in alarm.contributions[:PARTS]]
    if alarm.eta is not None and alarm.eta_range and alarm.limit is not None:
        early, late = (axis.label(row) or f"sample {row:,}" for row in alarm.eta_range)
        lines.append(
            f"Reaches {alarm.limit:,.12g} near {axis.moment(alarm.eta)}: {early} to {late}."
        )
    if alarm.repeats:
        lines.append(f"Like {alarm.repeats:,} before it.")
    return [f"  {kind}{where} {when}.", *(f"    {line}" for line in lines)]


def _part(part: Contribution, axis: TimeAxis) -> str:
    line = f"{part.share:4.0%} {part.channel}, from {axis.moment(part.onset)}"
    if part.value is None or part.expected is None or part.kind in ("missing", "stuck"):
        return line
    return "{}: {} for {}".format(line, *figures(part.value, part.expected))


@dataclass(frozen=True)
class Outputs:
    alarms: bool
    """Whether to seek more than drift."""
    json: bool
    plot: Path | None
    report: Path | None


@dataclass(frozen=True)
class Scanned:
    source: Source
    found: Scan
    tally: Tally
    axis: TimeAxis
    findings: "Findings | None"

    def standing(self, channel: str, alone: bool) -> Standing:
        marks = self.tally.marks.get(channel) or b"?"
        return Standing(
            marks.count(b"#") / len(marks),
            self.tally.nonlinearity[channel] / len(marks),
            sum(channel in alarm.channels for alarm in self.found.alarms),
            sum(event.channel == channel for event in self.found.events),
            self.source.name + f": {channel}" * (not alone),
        )


def _show(result: Scanned, outputs: Outputs) -> None:
    source, found, axis = result.source, result.found, result.axis
    if not outputs.json:
        show(*source.introduction(), *result.tally.summary(found, axis, outputs.alarms))
        return
    fields = source.facts() | found.model_dump(mode="json", exclude={"windows"})
    fields["notes"] = result.tally.notes.sentences()
    if axis.seconds(0) is not None:
        for event in fields["events"] + fields["alarms"]:
            event["seconds"] = axis.seconds(event["index"] - 1)
            event["onset_seconds"] = (axis.seconds(event["onset"]) or 0) - event.get("gap", 0)
    sys.stdout.buffer.write(orjson.dumps(fields)[:-1] + b',"windows":[')
    sys.stdout.buffer.writelines(result.tally.json())
    sys.stdout.buffer.write(b"]}\n")
    sys.stdout.buffer.flush()


def _draw(result: Scanned, plot: Path, number: int, files: int, alone: bool) -> None:
    """A picture for each channel. A recording too long to hold is drawn without its trace."""
    from phasewatch.monitor.plots import mark_alarms, mark_clock

    source, found, first = result.source, result.found, result.source.first
    table = source.whole() if first.total * len(first.channels) <= DRAWN_SAMPLES else None
    rate = first.rate if first.times is None and not first.start else None
    for channel in source.channels:
        trace = None if table is None else Table(table.select([channel]).values, (channel,))
        figure = found.plot(trace, rate, channel)
        if not rate:
            mark_clock(figure, first.total, result.axis.label)
        own = [a for a in found.alarms if channel in a.channels and a.kind not in DRIFT_KINDS]
        mark_alarms(figure, own, first.total, rate)
        names = [Path(source.path).stem, *[channel] * (not alone)]
        save_plot(figure, plot if alone and files == 1 else numbered(plot, number, files, *names))


@dataclass(frozen=True)
class Scanner:
    options: MonitorOptions
    kinds: Mapping[str, ChannelKind]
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
        channels = [name for source in sources for name in source.channels]
        for source in sources:
            name = source.name + f": {', '.join(source.channels)}" * (len(sources) > 1)
            try:
                with blaming(name):
                    positions([*self.options.limits, *self.kinds], channels)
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

        # Channels that were not sampled together are scanned apart, each with its own options.
        kinds = {name: kind for name, kind in self.kinds.items() if name in source.channels}
        limits = {n: limit for n, limit in self.options.limits.items() if n in source.channels}
        found = scan(
            blocks(),
            channels=source.channels,
            inputs=source.inputs,
            kinds=kinds,
            alarms=self.outputs.alarms,
            executor=self.executor,
            progress=lambda finished: self.advance(finished / samples),
            on_window=None if self.outputs.plot or self.outputs.report else tally.add,
            cancel=self.cancel,
            limits=limits,
            **self.options.model_dump(exclude_unset=True, exclude={"limits"}),
        )
        for window in found.windows:
            tally.add(window)
        findings = None
        if self.outputs.report:
            from phasewatch.report.findings import gather

            unsought = ["Only changes of nature were sought."] * (not self.outputs.alarms)
            notes = [*source.first.notes, *unsought]
            findings = gather(
                source.name, source.blocks(), found, self.options, notes, markers=markers
            )
        return Scanned(source, found, tally, axis, findings)


def scan_files(
    given: list[str],
    reading: Request,
    options: MonitorOptions,
    kinds: Mapping[str, ChannelKind],
    scheduler: str | None,
    outputs: Outputs,
) -> None:
    """Tell of each file in the order given, and of them all at the end."""
    # The interpreters that look after helper processes would import from the working folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    check_plot(outputs.plot)
    check_output("--report", outputs.report, ".html", ".htm")
    paths = [path for source in given for path in expand(source)]
    failures, standings, reported, ranked = Failures(len(paths), outputs.json), [], [], "file"
    with ExitStack() as stack:
        executor = _connect(stack, scheduler) if scheduler else None
        with compiling():
            analysis.compile_test()
            scan(np.sin(np.arange(MIN_WINDOW) ** 2), rate=1, alarms=outputs.alarms)
        bar = stack.enter_context(Bar("Scanning", len(paths)))
        scanner = Scanner(options, kinds, outputs, executor, threading.Event(), bar.advance)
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
                        failures.add(path, result)
                        continue
                    alone = len(results) == len(result.source.channels) == 1
                    ranked = ranked if alone else "channel"
                    standings += [result.standing(name, alone) for name in result.source.channels]
                    reported += [result.findings] if result.findings else []
                    _show(result, outputs)
                    try:
                        if outputs.plot:
                            _draw(result, outputs.plot, number, len(paths), alone)
                    except Failure as failure:
                        failures.add(path, failure)
    if len(standings) > 1 and not outputs.json:
        show(*ranking(standings, ranked))
    if outputs.report and reported:
        from phasewatch.report.documents import html_report

        outputs.report.write_text(html_report(reported), encoding="utf-8")
    failures.raise_any()


def _connect(stack: ExitStack, scheduler: str) -> Executor:
    try:
        return stack.enter_context(dask_executor(scheduler))
    except (ImportError, OSError, ValueError) as error:
        raise Failure(f"--scheduler: {error}") from None
