"""What `phasewatch scan` prints and saves."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from phasewatch.alarms.alarm import DRIFT_KINDS
from phasewatch.cli.output import numbered, save_plot, show_json
from phasewatch.cli.sources import Source, name_of
from phasewatch.cli.tally import Standing, Tally, ranking
from phasewatch.cli.terminal import Failure, show, tell
from phasewatch.monitor.timeline import Scan
from phasewatch.signals.table import Table, TimeAxis

if TYPE_CHECKING:
    from phasewatch.report.findings import Findings

DRAWN_SAMPLES = 30_000_000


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


class Digest:
    """Tells of each file as it comes, and of them all at the end."""

    def __init__(self, outputs: Outputs, files: int) -> None:
        self._outputs, self._files, self._ranked = outputs, files, "file"
        self._standings: list[Standing] = []
        self._findings: list[Findings] = []
        self._failed: set[int] = set()

    def add(self, path: str, number: int, results: list[Scanned | Failure]) -> None:
        for result in results:
            try:
                if isinstance(result, Failure):
                    if self._outputs.json:
                        show_json({"file": name_of(path), "error": str(result)})
                    raise result
                self._add(result, number, alone=len(results) == len(result.source.channels) == 1)
            except Failure as failure:
                self._failed.add(number)
                tell(f"Error: {failure}")

    def _add(self, result: Scanned, number: int, alone: bool) -> None:
        _show(result, self._outputs)
        self._ranked = self._ranked if alone else "channel"
        for channel in result.source.channels:
            name = result.source.name + f": {channel}" * (not alone)
            self._standings.append(result.tally.standing(channel, result.found, name))
        self._findings += [result.findings] if result.findings else []
        if self._outputs.plot:
            _draw(result, self._outputs.plot, number, self._files, alone)

    def finish(self) -> None:
        if len(self._standings) > 1 and not self._outputs.json:
            show(*ranking(self._standings, self._ranked))
        if self._outputs.report and self._findings:
            from phasewatch.report.documents import html_report

            self._outputs.report.write_text(html_report(self._findings), encoding="utf-8")
        if failed := len(self._failed):
            raise Failure(f"{failed:,} of {self._files:,} files failed." * (self._files > 1))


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
            event["onset_seconds"] = axis.seconds(event["onset"])
    sys.stdout.buffer.write(orjson.dumps(fields)[:-1] + b',"windows":[')
    sys.stdout.buffer.writelines(result.tally.json())
    sys.stdout.buffer.write(b"]}\n")
    sys.stdout.buffer.flush()


def _draw(result: Scanned, plot: Path, number: int, files: int, alone: bool) -> None:
    """A picture for each channel. A recording too long to hold is drawn without its trace."""
    from phasewatch.plots.recordings import mark_alarms, mark_clock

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
