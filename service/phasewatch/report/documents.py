"""The documents of a scan: its report, and its alarms and windows as CSV.

The report is one HTML file with no script, which loads nothing and prints whole.
"""

import csv
import io
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from phasewatch.alarms.alarm import Alarm
from phasewatch.report import drawing
from phasewatch.report.findings import Axis, Findings, by_channel
from phasewatch.signals.durations import spoken
from phasewatch.signals.names import as_cell

FIGURES = ("verdict", "p_value", "nonlinearity", "determinism")
BYTE_ORDER_MARK = "\ufeff"  # without which Excel reads UTF-8 as a local code page

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["words"] = lambda term: term.replace("_", " ").capitalize()
_TEMPLATES.filters.update(count="{:,}".format, spoken=spoken)


def html_report(recordings: Sequence[Findings]) -> str:
    """The report on one recording, or on several with a table of them first."""
    return _TEMPLATES.get_template("report.html").render(
        recordings=recordings, draw=drawing, by_channel=by_channel, version=version("phasewatch")
    )


def alarms_csv(found: Findings) -> str:
    heading = ["kind", "channels", "onset", "index", "end", "onset_time", "time", "end_time"]
    rows = (
        [
            *(alarm.kind, "; ".join(alarm.channels), alarm.onset, alarm.index, alarm.end),
            _onset(found.axis, alarm),
            *_times(found.axis, alarm.index - 1, alarm.end),
            *(alarm.severity, alarm.summary, alarm.outcome, alarm.repeats),
        ]
        for alarm in found.scan.alarms
    )
    return _csv([*heading, "severity", "summary", "outcome", "repeats"], rows)


def windows_csv(found: Findings) -> str:
    rows = (
        [
            *(window.channel, window.start, window.index),
            *_times(found.axis, window.start, window.index - 1),
            *(getattr(window, figure) for figure in FIGURES),
        ]
        for window in found.scan.windows
    )
    return _csv(["channel", "start", "index", "start_time", "time", *FIGURES], rows)


def _onset(axis: Axis, alarm: Alarm) -> str | float | None:
    if axis.dated or axis.of_day:
        return axis.began(alarm)
    return axis.onset(alarm) if axis.timed else None


def _times(axis: Axis, *rows: int | None) -> list[str | float | None]:
    """Dates as the recording gives them, or seconds, or nothing for a recording with no clock."""
    write = axis.text if axis.dated or axis.of_day else axis.at
    return [write(row) if axis.timed and row is not None else None for row in rows]


def _csv(heading: list[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    safe = ([as_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows([heading, *safe])
    return BYTE_ORDER_MARK + text.getvalue()
