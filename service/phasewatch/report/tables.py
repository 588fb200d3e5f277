"""A scan's alarms and windows as CSV, on the recording's own clock."""

import csv
import io
from collections.abc import Iterable, Sequence

from phasewatch.report.excerpts import Axis
from phasewatch.report.findings import Findings
from phasewatch.signals.names import as_cell

FIGURES = ("verdict", "p_value", "nonlinearity", "determinism")


def alarms_csv(found: Findings) -> str:
    heading = ["kind", "channels", "onset", "index", "end", "onset_time", "time", "end_time"]
    rows = (
        [
            *(alarm.kind, "; ".join(alarm.channels), alarm.onset, alarm.index, alarm.end),
            *_times(found.axis, alarm.onset, alarm.index - 1, alarm.end and alarm.end - 1),
            *(alarm.severity, alarm.summary),
        ]
        for alarm in found.scan.alarms
    )
    return _csv([*heading, "severity", "summary"], rows)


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


def _times(axis: Axis, *rows: int | None) -> list[str | float | None]:
    """Dates as spreadsheets read them, or seconds, or nothing for a recording with no clock."""
    write = axis.text if axis.dated else axis.at
    return [write(row) if axis.timed and row is not None else None for row in rows]


def _csv(heading: list[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    safe = ([as_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows([heading, *safe])
    return text.getvalue()
