"""The detectors, limits and incidents of one signal: rows in, alarms out.

Rows are taken in stretches that end wherever something has news or is due for a look. Those places
follow from the rows alone, so the alarms do not depend on how the rows were cut into calls.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter

from phasewatch.alarms import limits
from phasewatch.alarms.alarm import Alarm, Contribution, Feature
from phasewatch.alarms.detectors.bank import Detectors
from phasewatch.alarms.detectors.episode import Aspect, Episode, Lesson
from phasewatch.alarms.incidents import Incident, Incidents, Part, score_of
from phasewatch.alarms.limits import Breach, Limits
from phasewatch.monitor.options import MonitorOptions, Setup
from phasewatch.monitor.quantities import Mark, Quantities, fall_key
from phasewatch.sections import Section
from phasewatch.signals import durations
from phasewatch.signals.clock import RECENT
from phasewatch.signals.samples import Counts, Floats
from phasewatch.signals.zones import local_seconds

_VERSION = 1
_DETECTORS = "detectors/"
_KEPT = 512  # rows, which show which channels move together
_FALLS, _FREQUENT = 64, 3  # of a counter that are remembered; so many in a day are its habit
_DAY = 1440  # rows, where they have no times
_UNKNOWN = 2**62  # a row whose time has not come
_NAN = np.full(1, np.nan).tobytes()
_NO_TIMES, _NO_SCORES = np.empty(0), np.empty((0, 0))
_FEATURES: dict[Aspect, Feature] = {
    "level": "level",
    "loudness": "spread",
    "error": "error",
    "shape": "shape",
    "relation": "relation",
    "cycle": "cycle",
    "outage": "presence",
}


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
    falls: dict[str, list[int]] = field(default_factory=dict)
    """The rows of each counter's latest falls."""


_STATE = TypeAdapter(_State)


class Watch:
    """With the monitor off, it raises nothing and follows the open alarms to their ends."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.count = setup, 0
        self.scores: list[Floats] | None = None
        """If a list, it is given each stretch's scores: rows by channels."""
        self._state = _State(setup.monitor or MonitorOptions())
        self._state.reference = self._reference_rows()
        self._detectors = Detectors(**self._detector_options())
        self._quantities = Quantities(setup.watched, setup.kinds)
        self._limits = Limits()
        self._limits.set(self._levels(), 0)
        self._values, self._times = bytearray(), bytearray()  # of the latest rows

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
        zone, news = self._state.options.zone, []
        local = local_seconds(times, zone) if zone and times.size else None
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
            self._keep(part, self._detectors.count - self.count)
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
        recent, added = self._recent(), len(setup.watched) - len(self.setup.watched)
        places = [len(self.setup.watched)] * added
        self._values = bytearray(np.insert(recent, places, np.nan, axis=1).tobytes())
        self.setup = setup
        self._detectors.add_channels(added)
        self._quantities.widen(setup.watched, setup.kinds)
        self._limits.set(self._levels(), self.count)

    def settle(self, before: Setup) -> list[Alarm]:
        """Act on what differs from the setup before, and return the alarms that this changes.

        An alarm is accepted if it was called normal, if its channels are no longer watched, or if
        its limit was moved beyond the channel or taken away.
        """
        normal = {one.key for one in self.setup.feedback if one.label == "normal"}
        for incident in self._state.incidents.open:
            taught = incident.reported is not None and incident.reported.key in normal
            for part in incident.active:
                gone = part.channel in self.setup.retired or part.channel not in self.setup.watched
                if taught or gone or self._is_lifted(part, before):
                    self._accept(part)
        if before.model != self.setup.model:
            self._detectors.forget_errors()
        return self._review(self._detectors.teach(self._lessons()), [])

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
        self._values, self._times, self.count = bytearray(), bytearray(), start
        self._quantities = Quantities(self.setup.watched, self.setup.kinds)
        watched = Rows(*self._quantities.recall(past.values, past.answers), past.times)
        self._keep(watched, len(past.values))
        self._limits = Limits()
        self._limits.set(self._levels(), start)
        breaches = map(self._breached, self._limits.take(start, past.values, times, _NO_SCORES))
        breached = {part.key: part for part in breaches}
        episodes: list[Episode] = []
        state.incidents.open = [self._resumed(alarm, episodes, breached) for alarm in alarms]
        self._detectors = Detectors.from_sections(
            {}, self.count, watched[:3], resume=episodes, **self._detector_options()
        )
        self._tell_pace()
        self._detectors.teach(self._lessons())
        unkeyed = {
            (part.channel, part.index): part
            for incident in state.incidents.open
            for part in incident.active
            if not part.key
        }
        for episode in self._detectors.open:
            if part := unkeyed.pop((self.setup.watched[episode.channel], episode.index), None):
                part.key = str(episode.key)
            elif episode.aspect != "outage":
                self._detectors.accept(episode)
        for part in unkeyed.values():  # feedback has accepted these
            self._accept(part)

    def to_sections(self) -> dict[str, Section]:
        sections = {_DETECTORS + name: one for name, one in self._detectors.to_sections().items()}
        sections |= self._quantities.to_sections()
        return sections | {
            "incidents": Section(_VERSION, _STATE.dump_json(self._state)),
            "limits": Section(limits.VERSION, self._limits.to_bytes()),
            "recent": Section(_VERSION, bytes(self._times + self._values)),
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
        recent = np.frombuffer(sections["recent"].data).reshape(1 + len(setup.columns), -1)
        watch._times, watch._values = (
            bytearray(recent[0].tobytes()),
            bytearray(recent[1:].tobytes()),
        )
        own = {n.removeprefix(_DETECTORS): s for n, s in sections.items() if _DETECTORS in n}
        if not watch._quantities.restore(sections):
            return None
        watched = Quantities(setup.watched, setup.kinds).recall(past.values, past.answers)
        watch._detectors = Detectors.from_sections(
            own, count, (*watched, past.times), **watch._detector_options()
        )
        return watch

    def _review(self, episodes: Iterable[Episode], parts: list[Part]) -> list[Alarm]:
        """Bring the incidents up to this row."""
        incidents, lasting = self._state.incidents, [e for e in episodes if e.end != e.onset]
        latest = {episode.key: episode for episode in (*self._detectors.open, *lasting)}
        parts = [*map(self._seen, latest.values()), *parts]
        for part in sorted(parts, key=lambda part: (part.end is None, part.onset, -part.score)):
            if not incidents.revise(part) and self._is_news(part):
                incidents.add(part, self.count, self._is_related)
        now, step = self._now(), self._step()
        for part in self._acceptable():
            row, time = self._deadline(part)
            if self.count > part.index and (self.count >= row or (now is not None and now >= time)):
                self._accept(part)
        return incidents.report(self.count, now, step)

    def _follow(self, mark: Mark) -> list[Part]:
        """Act on news of a channel's kind, and return the counter's fall that it may be."""
        name = self.setup.watched[mark.channel]
        for incident in self._state.incidents.open:
            for part in incident.active:
                if part.key == fall_key(name):
                    mark.close(part)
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
            return part.end is None or part.index == self.count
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
        """A jump in time is one alarm, which is over by the time that it is seen."""
        names = (self.setup.watched[one.channel] for one in episodes if one.end == one.onset)
        channels = tuple(name for name in names if name not in self.setup.retired)
        if not (channels and self.setup.monitor):
            return []
        row, (before, after) = self.count - 1, np.frombuffer(self._times[-16:]).tolist()
        seconds, step = round(after - before, 6), self._step()
        parts = [
            Contribution(
                channel=name,
                onset=row,
                end=row,
                kind="missing",
                feature="presence",
                share=1 / len(channels),
            )
            for name in channels
        ]
        alarm = Alarm(
            kind="missing",
            channels=channels,
            index=self.count,
            onset=row,
            end=row,
            severity=0.7,
            contributions=tuple(parts),
            seen=self.count,
            duration=seconds,
            gap=seconds,
            step=step,
        )
        return [alarm]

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
        part.end, part.outcome, part.eta, part.eta_range = self.count, "accepted", None, None

    def _is_lifted(self, part: Part, before: Setup) -> bool:
        """Whether a part's limit was taken away, or moved beyond its channel."""
        if part.limit is None or not self.setup.monitor:
            return False
        high, column = part.key.endswith("high"), self.setup.watched.index(part.channel)
        was, level = (
            setup.monitor and setup.monitor.limits.get(part.channel, (None, None))[high]
            for setup in (before, self.setup)
        )
        passed = part.kind != "limit" or self._limits.is_passed(column, high)
        return not passed or (level is None and was is not None)

    def _is_related(self, channel: str, incident: Incident) -> bool:
        """Whether its steps were correlated with those of an incident's channel, at some lag."""
        before = self._recent()[: max(0, len(self._times) // 8 - (self.count - incident.onset))]
        if len(before) < 2 * RECENT:
            return False
        names = {part.channel for part in incident.parts} & set(self.setup.watched)
        chosen = before[:, [self.setup.watched.index(name) for name in (channel, *sorted(names))]]
        own, *others = np.nan_to_num(np.sign(np.diff(chosen, axis=0))).T
        return any(
            np.abs(np.correlate(own - own.mean(), other - other.mean(), "full")).max()
            > 5 * np.sqrt(len(own) * own.var() * other.var())
            for other in others
        )

    def _seen(self, episode: Episode) -> Part:
        feature = _FEATURES[episode.aspect]
        return Part(
            str(episode.key),
            self.setup.watched[episode.channel],
            episode.kind,
            "value" if (feature, episode.kind) == ("level", "anomaly") else feature,
            episode.index,
            max(0, episode.onset),
            _finite(episode.onset_time),
            _finite(episode.value),
            _finite(episode.expected),
            _bounded(episode.score),
            episode.repeats,
            None if episode.precedent is None or episode.precedent < 0 else episode.precedent,
            episode.end,
            _finite(episode.end_time),
            episode.outcome,
            quantity="rate" if episode.channel in self._quantities.rates else "value",
        )

    def _breached(self, breach: Breach) -> Part:
        name = self.setup.watched[breach.channel]
        kind = "limit" if breach.passed else "trend"
        return Part(
            _limit_key(name, kind, breach.high),
            name,
            "limit" if breach.passed else "trend",
            "level",
            breach.index,
            breach.onset,
            _finite(breach.onset_time),
            breach.value,
            breach.expected,
            _bounded(breach.score),
            breach.repeats,
            end=breach.end,
            end_time=_finite(breach.end_time),
            outcome=None if breach.end is None else "returned",
            limit=breach.limit,
            eta=breach.eta,
            eta_range=breach.eta_range,
        )

    def _resumed(
        self, alarm: Alarm, episodes: list[Episode], breached: Mapping[str, Part]
    ) -> Incident:
        """An incident for an alarm whose state is lost. Its episodes are added to `episodes`."""
        fields = {"onset": alarm.onset, "kind": alarm.kind, "feature": "shape"}
        if alarm.kind in ("stuck", "missing"):
            fields["feature"] = "presence"
        told = alarm.contributions or [
            Contribution.model_validate(fields | {"channel": name}) for name in alarm.channels
        ]
        aspects = {feature: aspect for aspect, feature in _FEATURES.items()}
        times, parts = np.frombuffer(bytes(self._times)), []
        began = alarm.onset_time.timestamp() if alarm.onset_time else math.nan
        if alarm.duration and alarm.seen and 0 <= self.count - alarm.seen < len(times):
            began = times[alarm.seen - self.count - 1] + (alarm.step or 0) - alarm.duration
        for one in told:
            time = began + (one.onset - alarm.onset) * (alarm.step or 0)
            figures = one.value, one.expected, score_of(alarm)
            place = alarm.index + alarm.number, one.onset, _finite(time)
            part = Part("", one.channel, one.kind, one.feature, *place, *figures, alarm.repeats)
            part.limit, part.quantity = one.limit, one.quantity
            if one.end is not None:
                part.end, part.outcome = one.end, "returned"
            elif one.channel not in self.setup.watched:
                part.end, part.outcome = self.count, "accepted"
            elif one.limit is not None and one.value is not None and one.expected is not None:
                key = _limit_key(one.channel, one.kind, one.value > one.expected)
                over = replace(part, end=self.count, outcome="returned")
                part = breached.get(key, over)
            elif one.kind != "limit":
                episode = Episode(
                    self.setup.watched.index(one.channel),
                    one.kind,
                    aspects.get(one.feature, "level"),
                    part.index,
                    one.onset,
                    time,
                    self.count,
                    math.nan if one.value is None else one.value,
                    math.nan if one.expected is None else one.expected,
                    part.score,
                    alarm.precedent,
                    alarm.repeats,
                )
                episodes.append(episode)
            parts.append(part)
        state = alarm.index, self.count, alarm, alarm.severity, alarm.eta is not None
        return Incident(alarm.index, alarm.number, parts, *state)

    def _lessons(self) -> list[Lesson]:
        columns = {name: column for column, name in enumerate(self.setup.watched)}
        return [
            Lesson(columns[name], one.first, max(one.first, one.last), one.label == "normal")
            for one in self.setup.feedback
            if one.key.startswith(("incident:", "silent:"))
            for name in one.channels
            if name in columns
        ]

    def _levels(self) -> dict[int, tuple[float | None, float | None]]:
        levels = self._state.options.limits
        return {i: levels[name] for i, name in enumerate(self.setup.watched) if name in levels}

    def _detector_options(self) -> dict[str, Any]:
        return {
            "channels": len(self.setup.watched),
            "inputs": len(self.setup.inputs),
            "sensitivity": self._state.options.sensitivity,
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

    def _keep(self, rows: Rows, taken: int) -> None:
        self.count += taken
        kept = slice(max(0, taken - _KEPT), taken)
        self._values += rows.values[kept].tobytes()
        times = rows.times
        self._times += _NAN * (taken - kept.start) if times is None else times[kept].tobytes()
        del self._values[: -_KEPT * 8 * len(self.setup.columns)], self._times[: -_KEPT * 8]

    def _recent(self) -> Floats:
        return np.frombuffer(bytes(self._values)).reshape(-1, len(self.setup.columns))

    def _now(self) -> float | None:
        return _finite(np.frombuffer(self._times[-8:] or _NAN)[0])

    def _step(self) -> float | None:
        """The usual seconds from row to row. The predictor's clock may be ahead of `count`."""
        if self.setup.rate:
            return 1 / self.setup.rate
        steps = np.diff(np.frombuffer(self._times[-8 * RECENT :]))
        steps = np.sort(steps[steps > 0])
        return float(f"{steps[(len(steps) - 1) // 2]:.6g}") if steps.size else None


def _limit_key(channel: str, kind: str, high: bool) -> str:
    return f"{channel}:{kind}:{'high' if high else 'low'}"


def _finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def _bounded(score: float) -> float:
    return min(float(score), 1e9) if score > 1 else 1.0
