"""The detectors, limits and incidents of one signal: rows in, alarms out.

Rows are taken in stretches that end wherever something has news or is due for a look. Those places
follow from the rows alone, so the alarms do not depend on how the rows were cut into calls.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter

from phasewatch.alarms import limits
from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.detectors.bank import Detectors
from phasewatch.alarms.detectors.episode import Episode, Lesson
from phasewatch.alarms.incidents import Incident, Incidents, gap_alarm
from phasewatch.alarms.limits import Breach, Limits
from phasewatch.alarms.parts import Part, finite
from phasewatch.alarms.recent import Recent
from phasewatch.monitor.options import MonitorOptions, Setup
from phasewatch.monitor.quantities import Mark, Quantities, fall_key
from phasewatch.sections import Section
from phasewatch.signals import durations
from phasewatch.signals.samples import Counts, Floats
from phasewatch.signals.zones import local_seconds

_VERSION = 1
_DETECTORS = "detectors/"
_FALLS, _FREQUENT = 64, 3  # of a counter that are remembered; so many in a day are its habit
_DAY = 1440  # rows, where they have no times
_UNKNOWN = 2**62  # a row whose time has not come
_NO_TIMES, _NO_SCORES = np.empty(0), np.empty((0, 0))


class Rows(NamedTuple):
    values: Floats
    """Rows by columns, with the inputs."""
    answers: Floats
    """The predictor's."""
    times: Floats | None
    skipped: Counts | None = None

    def cut(self, start: int, stop: int) -> "Rows":
        return Rows._make(None if part is None else part[start:stop] for part in self)


@dataclass(slots=True)
class _State:
    options: MonitorOptions
    """The last that were set. They still hold for the open alarms once the monitor is off."""
    incidents: Incidents = field(default_factory=Incidents)
    reference: tuple[int, int] | None = None
    first_time: float | None = None
    unseen: dict[str, str] = field(default_factory=dict)
    """The channels of which only an outage was learnt, with its key. They start anew after it."""
    falls: dict[str, list[int]] = field(default_factory=dict)
    """The rows of each counter's latest falls."""
    glitches: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The latest from which it came back: its first row, and the row after its last."""


_STATE = TypeAdapter(_State)


class Watch:
    """With the monitor off, it raises nothing and follows the open alarms to their ends."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.count = setup, 0
        self.scores: list[Floats] | None = None
        """If a list, it is given each stretch's scores: rows by channels."""
        self._state = _State(setup.monitor or MonitorOptions())
        self._state.reference = self._reference_rows()
        self._quantities = Quantities(setup.watched, setup.kinds)
        self._limits = Limits()
        self._limits.set(self._levels(), 0)
        self._recent = Recent(len(setup.columns))

    @cached_property
    def _detectors(self) -> Detectors:
        """Made at their first use, since a watch that is restored brings its own."""
        return Detectors(**self._detector_options())

    @property
    def open(self) -> list[Alarm]:
        """The alarms that have not ended, as they were last reported."""
        return [one.reported for one in self._state.incidents.open if one.reported]

    @property
    def reference(self) -> tuple[int, int]:
        """Its first row and the one after its last. One that is not known lies beyond any count."""
        return self._state.reference or (_UNKNOWN, _UNKNOWN)

    def take(self, rows: Rows) -> list[Alarm]:
        """Return the alarms that opened, were revised or ended in these rows, in that order."""
        first, length = self.count, len(rows.values)
        times = _NO_TIMES if rows.times is None else rows.times
        scores = limit_scores = _NO_SCORES
        if self.scores is not None:
            scores, limit_scores = np.full((2, length, len(self.setup.watched)), np.nan)
        if self._resolve_reference(first, times):
            self._detectors.reference = self._state.reference
        breaches = self._limits.take(first, rows.values, times, limit_scores)[::-1]
        values, answers, marks = self._quantities.take(first, *rows)
        rows, marks = Rows(values, answers, rows.times, rows.skipped), marks[::-1]
        local, news = self._local(rows.times), []
        while (start := self.count - first) < length:
            due = min(self._due(times[start:]), breaches[-1].seen if breaches else _UNKNOWN)
            due = min(due, marks[-1].seen) if marks else due
            stop = min(due - first, length)
            part = rows if stop - start == length else rows.cut(start, stop)
            episodes = self._detectors.take(
                *part,
                local=None if local is None else local[start:stop],
                scores=scores[start:stop] if scores.size else None,
            )
            self._recent.extend(part.values, part.times, self._detectors.count - self.count)
            self.count = self._detectors.count
            if episodes or self.count == due:
                parts = []
                while breaches and breaches[-1].seen == self.count:
                    parts.append(self._breached(breaches.pop()))
                news += self._gap(episodes) + self._review(episodes, parts)
                while marks and marks[-1].seen == self.count:
                    falls = self._follow(mark := marks.pop())
                    if falls and scores.size:
                        scores[self.count - first - 1, mark.channel] = falls[0].score
                    news += self._review([], falls)
        if self.scores is not None:
            self.scores.append(np.fmax(scores, limit_scores))
        return news

    def prime(self, healthy: Rows) -> None:
        """Take another recording of the same columns as the reference."""
        self._detectors.prime(*self._quantities.recall(healthy.values, healthy.answers))
        self._quantities.interrupt()
        self._tell_pace()

    def add_channels(self, setup: Setup) -> None:
        """Carry on with a setup that has more channels after the present ones."""
        added = len(setup.watched) - len(self.setup.watched)
        self._recent.insert_columns(len(self.setup.watched), added)
        self._detectors.add_channels(added)
        self.setup = setup
        self._quantities.widen(setup.watched, setup.kinds)
        self._limits.set(self._levels(), self.count)

    def settle(self, before: Setup) -> list[Alarm]:
        """Act on what differs from the setup before, and return the alarms that this changes.

        An alarm is accepted if it was called normal, if its channels are no longer watched, or if
        its limit was moved beyond the channel or taken away.
        """
        incidents, lessons = self._state.incidents, self._detectors.teach(self._lessons())
        normal = {one.key for one in self.setup.feedback if one.label == "normal"}
        for incident in incidents.open:
            taught = incident.reported is not None and incident.reported.key in normal
            for part in incident.active:
                if part.channel in self.setup.retired:  # whose episode stands, should it come back
                    part.close(self.count, "accepted")
                elif taught or self._is_lifted(part, before):
                    self._accept(part)
        if before.model != self.setup.model:
            self._detectors.forget_errors()
        breaches = (
            () if before.feedback == self.setup.feedback else self._limits.standing(self.count)
        )
        return self._review(lessons, list(map(self._breached, breaches)))

    def relearn(self, count: int, past: Rows, alarms: Sequence[Alarm] = ()) -> None:
        """Learn anew from the rows before `count`, and carry on with these alarms alone.

        Whatever else stands out as the past ends is accepted, but for outages and limits.
        """
        state, start = self._state, count - len(past.values)
        times = _NO_TIMES if past.times is None else past.times
        lost = start > 0 and self.reference == (0, _UNKNOWN) and state.first_time is None
        self._resolve_reference(start, times)
        if lost or self.reference[1] <= start:
            state.reference = None
        self._quantities = Quantities(self.setup.watched, self.setup.kinds)
        values, answers = self._quantities.recall(past.values, past.answers)
        self.count, self._recent = count, Recent(len(self.setup.columns))
        self._recent.extend(values, past.times, len(values))
        self._limits = Limits()
        self._limits.set(self._levels(), start)
        breaches = map(self._breached, self._limits.take(start, past.values, times, _NO_SCORES))
        breached = {part.key: part for part in breaches}
        episodes: list[Episode] = []
        state.incidents.open = [self._resumed(one, times, episodes, breached) for one in alarms]
        log = values, answers, past.times, self._local(past.times)
        self._detectors = Detectors.from_sections(
            {}, count, log, resume=episodes, **self._detector_options()
        )
        self._tell_pace()
        resumed = {episode.key for episode in episodes}
        unseen = (one for one in episodes if 0 < start >= one.onset and one.aspect == "outage")
        state.unseen = {self.setup.watched[one.channel]: str(one.key) for one in unseen}
        for episode in self._detectors.teach(self._lessons()):
            state.incidents.revise(self._seen(episode))
        for episode in self._detectors.open:
            if episode.key not in resumed and episode.aspect != "outage":
                self._detectors.accept(episode)

    def to_sections(self) -> dict[str, Section]:
        sections = {_DETECTORS + name: one for name, one in self._detectors.to_sections().items()}
        sections |= self._quantities.to_sections()
        return sections | {
            "incidents": Section(_VERSION, _STATE.dump_json(self._state)),
            "limits": Section(limits.VERSION, self._limits.to_bytes()),
            "recent": Section(_VERSION, self._recent.to_bytes()),
        }

    @classmethod
    def from_sections(
        cls, setup: Setup, sections: Mapping[str, Section], count: int, past: Rows
    ) -> Self | None:
        """Carry on after `count` rows, which end with `past`. None if it must learn anew.

        Raises ValueError if a section is damaged.
        """
        versions = {"incidents": _VERSION, "limits": limits.VERSION, "recent": _VERSION}
        if any(name not in sections or sections[name].version != v for name, v in versions.items()):
            return None
        watch = cls(setup)
        state, watch.count = _STATE.validate_json(bytes(sections["incidents"].data)), count
        if setup.monitor and setup.monitor.reference != state.options.reference:
            state.reference = watch._state.reference
        state.options, watch._state = setup.monitor or state.options, state
        watch._limits = Limits(bytes(sections["limits"].data), len(setup.watched))
        watch._limits.set(watch._levels(), count)
        watch._recent = Recent(len(setup.columns), sections["recent"].data)
        own = {n.removeprefix(_DETECTORS): s for n, s in sections.items() if _DETECTORS in n}
        if not watch._quantities.restore(sections):
            return None
        watched = Quantities(setup.watched, setup.kinds).recall(past.values, past.answers)
        watch._detectors = Detectors.from_sections(
            own,
            count,
            (*watched, past.times, watch._local(past.times)),
            **watch._detector_options(),
        )
        return watch

    def _review(self, episodes: Iterable[Episode], parts: list[Part]) -> list[Alarm]:
        """Bring the incidents up to this row."""
        incidents, lasting = self._state.incidents, [e for e in episodes if not _is_gap(e)]
        latest = {episode.key: episode for episode in (*self._detectors.open, *lasting)}
        parts = [*map(self._seen, latest.values()), *parts]
        for part in sorted(parts, key=lambda part: (part.end is None, part.left, -part.score)):
            if not incidents.revise(part) and self._is_news(part):
                incidents.add(part, self.count, self._is_related)
        for ended in (episode for episode in lasting if episode.end is not None):
            name = self.setup.watched[ended.channel]
            if self._state.unseen.get(name) == str(ended.key):
                del self._state.unseen[name]
                for episode in self._detectors.open:
                    if episode.channel == ended.channel:
                        self._detectors.accept(episode)
                self._detectors.forget(ended.channel)
        now = self._recent.time()
        for part in self._acceptable():
            row, time = self._deadline(part)
            if self.count > part.index and (self.count >= row or now >= time):
                self._accept(part)
        return incidents.report(self.count, finite(now), self._step())

    def _follow(self, mark: Mark) -> list[Part]:
        """Act on news of a channel's kind, and return the counter's fall that it may be."""
        name = self.setup.watched[mark.channel]
        for incident in self._state.incidents.open:
            for part in incident.active:
                if part.key == fall_key(name):
                    mark.close(part)
                    if part.end is not None and part.quantity != "reset":
                        self._state.glitches[name] = part.onset, part.end
                if mark.reformed and part.channel == name and part.limit is None:
                    self._accept(part)  # it was raised on a mistaken idea of the channel
        self._quantities.follow(mark)
        if mark.reformed:
            self._detectors.forget(mark.channel)
        if mark.is_on_change:
            self._detectors.sent_on_change(mark.channel)
        earlier = self._state.falls.get(name, [])
        if not (fall := mark.fall(name, len(earlier))):
            return []
        self._state.falls[name] = [*earlier[-_FALLS:], fall.onset]
        return [] if self._is_habit(fall, earlier) else [fall]

    def _is_habit(self, fall: Part, earlier: list[int]) -> bool:
        """Whether a counter's falls come in the reference, were called normal, or come all day."""
        said = [one for one in self.setup.feedback if fall.channel in one.channels]
        labels = [one.label for one in said for row in earlier if one.first <= row <= one.last]
        if labels:
            return labels[-1] == "normal"
        (start, stop), step = self.reference, self._step()
        today = [row for row in earlier if fall.onset - row <= (86_400 / step if step else _DAY)]
        return len(today) >= _FREQUENT or any(start <= row < stop for row in (*earlier, fall.onset))

    def _tell_pace(self) -> None:
        for channel in self._quantities.on_change:
            self._detectors.sent_on_change(channel)

    def _is_news(self, part: Part) -> bool:
        if not self.setup.monitor or part.channel in self.setup.retired:
            return False
        if part.limit is None:
            active = (one for incident in self._state.incidents.open for one in incident.active)
            fallen = any(one.key == fall_key(part.channel) for one in active)  # so it has no rate
            first, back = self._state.glitches.get(part.channel, (0, 0))
            fallen |= first <= part.onset < back or part.channel in self._state.unseen
            brief = part.index == self.count and part.outcome != "accepted"
            fallen |= self._quantities.is_rest(part, self._recent)
            return not fallen and (part.end is None or brief)
        # The limits know nothing of feedback, so one that was accepted goes on being reported.
        source = "limit:" if part.kind == "limit" else "incident:"
        said = (one for one in self.setup.feedback if one.key.startswith(source))
        accepted = any(
            one.label == "normal" and part.channel in one.channels and part.index <= one.last + 1
            for one in said
        )
        is_set = part.limit in self._state.options.limits.get(part.channel, ())
        stands = part.end is None and (part.kind == "limit" or part.eta is not None)
        return is_set and stands and not accepted

    def _gap(self, episodes: Iterable[Episode]) -> list[Alarm]:
        names = (self.setup.watched[one.channel] for one in episodes if _is_gap(one))
        channels = [name for name in names if name not in self.setup.retired]
        if not (channels and self.setup.monitor):
            return []
        seconds = self._recent.time() - self._recent.time(1)
        return [gap_alarm(channels, self.count - 1, seconds, self._step())] * (seconds > 0)

    def _due(self, times: Floats) -> int:
        """The next count of rows at which to look at the incidents. `times` are those to come."""
        due = min((incident.look for incident in self._state.incidents.open), default=_UNKNOWN)
        for part in self._acceptable():
            row, time = self._deadline(part)
            late = np.flatnonzero(times[: due - self.count] >= time)
            due = min(due, row, self.count + int(late[0]) + 1 if late.size else _UNKNOWN)
        return max(due, self.count + 1)

    def _acceptable(self) -> list[Part]:
        """What `accept_after` applies to: no outage, limit, warning or known fault."""
        if self._state.options.accept_after is None:
            return []
        faults = {one.key for one in self.setup.feedback if one.label == "fault"}
        return [
            part
            for incident in self._state.incidents.open
            if not (incident.reported and incident.reported.key in faults)
            for part in incident.active
            if not (part.is_outage or part.kind == "limit" or part.eta)
        ]

    def _deadline(self, part: Part) -> tuple[int, float]:
        """The count of rows, or else the time, at which a part has lasted for `accept_after`."""
        length, rate = self._state.options.accept_after, self.setup.rate
        assert length
        if isinstance(length, str) and not rate:
            began = math.inf if part.onset_time is None else part.onset_time
            return _UNKNOWN, began + durations.seconds(length)
        return part.onset + durations.rows(length, rate and 1 / rate), math.inf

    def _accept(self, part: Part) -> None:
        for episode in self._detectors.open:
            if str(episode.key) == part.key:
                self._detectors.accept(episode)
        if self._state.unseen.get(part.channel) == part.key:
            del self._state.unseen[part.channel]
        part.close(self.count, "accepted")

    def _is_lifted(self, part: Part, before: Setup) -> bool:
        """Whether a part's limit was taken away, or moved beyond its channel."""
        if part.limit is None or not self.setup.monitor:
            return False
        high, column = part.is_high, self.setup.watched.index(part.channel)
        was, level = (
            setup.monitor and setup.monitor.limits.get(part.channel, (None, None))[high]
            for setup in (before, self.setup)
        )
        passed = part.kind != "limit" or self._limits.is_passed(column, high)
        return not passed or (level is None and was is not None)

    def _is_related(self, channel: str, incident: Incident) -> bool:
        names, own = self.setup.watched, {part.channel for part in incident.parts}
        others = [column for column, name in enumerate(names) if name in own]
        age = self.count - incident.first.onset
        return self._recent.move_together(names.index(channel), others, age)

    def _seen(self, episode: Episode) -> Part:
        by_rate = episode.channel in self._quantities.rates
        name = self.setup.watched[episode.channel]
        return Part.of_episode(episode, name, "rate" if by_rate else "value")

    def _breached(self, breach: Breach) -> Part:
        return Part.of_breach(breach, self.setup.watched[breach.channel])

    def _resumed(
        self, alarm: Alarm, times: Floats, episodes: list[Episode], breached: Mapping[str, Part]
    ) -> Incident:
        """An incident for an alarm whose state is lost. Its episodes are added to `episodes`."""
        back = 1 + max(0, self.count - (alarm.seen or 0))
        reported = times.item(-back) if back <= len(times) else math.nan
        began = reported + (alarm.step or 0) - (alarm.duration or math.nan)
        if math.isnan(began) and alarm.onset_time:
            began = alarm.onset_time.timestamp()
        parts = Part.of_alarm(alarm, began)
        for part in (part for part in parts if part.end is None):
            if part.channel not in self.setup.watched:
                part.close(self.count, "accepted")
            elif part.limit is None:
                column = self.setup.watched.index(part.channel)
                episodes.append(part.as_episode(column, len(episodes), self.count))
                part.key = str(episodes[-1].key)
            elif part.key not in breached or breached[part.key].end is not None:
                part.close(self.count, "returned")
        state = alarm.index, self.count, alarm, alarm.severity
        return Incident(alarm.index, alarm.number, parts, *state, foretold=alarm.eta is not None)

    def _lessons(self) -> list[Lesson]:
        lessons = []
        for said in self.setup.feedback:
            told = {one.channel: one for one in said.contributions if one.kind != "limit"}
            for column, name in enumerate(self.setup.watched):
                if name in said.channels and said.key.startswith(("incident:", "silent:")):
                    part = Part.of_contribution(told[name], said.first) if name in told else None
                    first = part.onset if part else said.first
                    like = part.as_episode(column, 0, self.count) if part else None
                    rows = first, max(first, said.last)
                    lessons.append(Lesson(column, *rows, said.label == "normal", like))
        return lessons

    def _levels(self) -> dict[int, tuple[float | None, float | None]]:
        levels = self._state.options.limits
        return {i: levels[name] for i, name in enumerate(self.setup.watched) if name in levels}

    def _detector_options(self) -> dict[str, Any]:
        return {
            "channels": len(self.setup.watched),
            "inputs": len(self.setup.inputs),
            "sensitivity": self._state.options.sensitivity,
            "rate": self.setup.rate,
            "reference": self._state.reference,
        }

    def _reference_rows(self) -> tuple[int, int] | None:
        """The reference's rows, as far as they are known before any time is."""
        reference, rate = self._state.options.reference, self.setup.rate
        if isinstance(reference, tuple):
            start, stop = reference
            if isinstance(start, int) and isinstance(stop, int):
                return start, stop
            return _UNKNOWN, _UNKNOWN
        if isinstance(reference, str) and not rate:
            return 0, _UNKNOWN
        return None if reference is None else (0, durations.rows(reference, rate and 1 / rate))

    def _resolve_reference(self, first: int, times: Floats) -> bool:
        """Turn its times into rows as they come. Returns whether that has changed it."""
        state, known = self._state, self._state.reference
        if not known or known[1] < _UNKNOWN or np.isnan(times).all():
            return False
        if state.first_time is None:
            state.first_time = float(times[np.isfinite(times)][0])
        ends = state.options.reference_times(state.first_time)
        reached = [np.flatnonzero(times >= time)[:1] + first for time in ends]
        start, stop = (int(rows.min(initial=row)) for rows, row in zip(reached, known, strict=True))
        state.reference = start, stop
        return state.reference != known

    def _local(self, times: Floats | None) -> Floats | None:
        zone = self._state.options.zone
        return local_seconds(times, zone) if zone and times is not None and times.size else None

    def _step(self) -> float | None:
        return 1 / self.setup.rate if self.setup.rate else self._recent.step()


def _is_gap(episode: Episode) -> bool:
    return episode.kind == "missing" and episode.end == episode.onset
