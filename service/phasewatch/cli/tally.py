"""What `phasewatch scan` keeps of a recording's windows, and how it tells of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

from phasewatch.alarms.alarm import DRIFT_KINDS, Alarm
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.monitor.timeline import Scan, WindowNotes
from phasewatch.signals.table import TimeAxis

STRIP = 60
RANKED = 10
MARKS = {"linear": ".", "nonlinear": "#", "inconclusive": "?"}
CHUNK = 2**20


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
        self._nonlinearity: dict[str, float] = defaultdict(float)
        self._json = SpooledTemporaryFile(CHUNK) if with_json else None  # noqa: SIM115

    def add(self, window: WindowVerdict) -> None:
        if self._json is not None:
            self._json.write(b"," * bool(self.marks) + window.model_dump_json().encode())
        self.notes.add(window)
        self.marks[window.channel] += MARKS[window.verdict].encode()
        self._nonlinearity[window.channel] += window.nonlinearity or 0

    def json(self) -> Iterator[bytes]:
        """The windows, with commas between them. It can be had once."""
        assert self._json is not None
        with self._json as spool:
            spool.seek(0)
            yield from iter(lambda: spool.read(CHUNK), b"")

    def standing(self, channel: str, found: Scan, name: str) -> Standing:
        marks = self.marks.get(channel) or b"?"
        return Standing(
            marks.count(b"#") / len(marks),
            self._nonlinearity[channel] / len(marks),
            sum(channel in alarm.channels for alarm in found.alarms),
            sum(event.channel == channel for event in found.events),
            name,
        )

    def summary(self, found: Scan, axis: TimeAxis, sought: bool) -> list[str]:
        """`sought` is whether alarms other than drift were."""
        lines = [f"  Note: {note}" for note in self.notes.sentences()]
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
    kind = alarm.kind.replace("_", " ").capitalize()
    where = f" in {', '.join(alarm.channels)}" * (len(found.channels) > 1)
    when = f"near {axis.moment(alarm.onset)}, raised at {axis.moment(alarm.index)}"
    if alarm.kind not in DRIFT_KINDS:
        when += ", open at the end" if alarm.end is None else f", over at {axis.moment(alarm.end)}"
    return [f"  {kind}{where} {when}.", f"    {alarm.summary}"]
