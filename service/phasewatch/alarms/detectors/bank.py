"""Every detector over every channel of one signal: rows in, episodes out."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

from phasewatch.alarms.detectors import engine, gauges, relations, shapes, tracks
from phasewatch.alarms.detectors.channel import BRIEF, FRESH, GRAVER, Channel
from phasewatch.alarms.detectors.episode import Episode, Lesson, Sensitivity
from phasewatch.alarms.detectors.habits import Occurrence, explain, is_learnt
from phasewatch.precompiling import compiled_ahead
from phasewatch.sections import Section
from phasewatch.signals.samples import Counts, Floats

Past = tuple[Floats, Floats, Floats | None, Floats | None]
"""A log's values, the predictor's rows for them, their times, and those by the local clock."""

VERSION = 8
# What multiplies the margins of all the gauges, and of the sample itself.
CAUTION = {"low": (1.5, 1.5), "normal": (1.0, 1.0), "high": (0.8, 0.15)}
# The rest of `memory.Rule`. Crowding is for each factor of e in channels.
RULE = {"doubling": 16.0, "scatter": 0.6, "few": 0.25, "crowding": 0.55, "tolerance": 0.2}
UNSEEN = 4.0  # `Rule.unseen` where there is a reference; with none it is 0
LAPSE = 5  # times its age then, up to which a channel tolerates the peaks of a learnt episode
PLANS = gauges.plans(gauges.GAUGES)
_KEPT = 256  # occurrences of a channel, besides those that are open or were taught
_NEAR = 0.8  # the score from which a gauge is told the peak of a learnt episode
_YOUNG = 1500  # rows within which a habit or a swing shows that the whole memory is too narrow
_NEVER = 2**62
_RELATIONS = PLANS["cue"][PLANS["aspect"] == gauges.RELATION]
_JUMPS = np.isin(PLANS["cue"], (gauges.Cue.DEPARTURE, gauges.Cue.JOLT))
_HISTORY = TypeAdapter(list[list[Occurrence]], config=ConfigDict(ser_json_inf_nan="constants"))
_EPISODES = TypeAdapter(list[Episode])
_LEARNING = 256  # rows before an onset that are enough to find it again
_NO_TIMES, _NO_JUMPS, _NO_SCORES = np.empty(0), np.empty(0, np.int64), np.empty((0, 0))


class Detectors:
    """The same rows give the same episodes, however they are cut into calls."""

    def __init__(
        self,
        channels: int,
        inputs: int = 0,
        sensitivity: Sensitivity = "normal",
        reference: tuple[int, int] | None = None,
        rate: float | None = None,
    ) -> None:
        self.sensitivity, self._rate = sensitivity, rate
        self._inputs = inputs
        self._signal = np.zeros(1, engine.Signal)
        self._signal["moment"]["time"] = math.nan
        self._channels = _new_channels(channels)
        self._history: list[list[Occurrence]] = [[] for _ in range(channels)]
        self._count = 0
        self.reference = reference
        self._relate_anew()

    @property
    def count(self) -> int:
        """Rows seen."""
        return self._count

    @count.setter
    def count(self, count: int) -> None:
        self._signal["count"] = self._count = count

    @property
    def reference(self) -> tuple[int, int] | None:
        """Rows known to be healthy. They raise nothing, and no later row is learnt."""
        start, stop = int(self._signal["start"][0]), int(self._signal["stop"][0])
        return None if start == _NEVER else (start, stop)

    @reference.setter
    def reference(self, rows: tuple[int, int] | None) -> None:
        self._signal["start"], self._signal["stop"] = rows or (_NEVER, _NEVER)
        self._start = rows[0] if rows else _NEVER
        self._set_rule()

    @property
    def open(self) -> list[Episode]:
        """With their present figures."""
        return [
            self._episode(channel, one)
            for channel, history in enumerate(self._history)
            for one in history
            if one.index is not None and not one.over
        ]

    @property
    def nbytes(self) -> int:
        return self._signal.nbytes + self._channels.nbytes + self._columns.nbytes

    def add_channels(self, count: int) -> None:
        """Watch more channels, after the present ones. The relations are learnt anew."""
        self._channels = np.concatenate([self._channels, _new_channels(count)])
        self._history += [[] for _ in range(count)]
        self._relate_anew()

    def _relate_anew(self) -> None:
        width = len(self._channels) + self._inputs
        self._columns = np.zeros(width if width > 1 else 0, relations.Column)
        self._channels["cues"][:, _RELATIONS] = math.nan
        self._channels["driven"] = self._channels["resting"] = 0
        self._signal["relations"] = np.zeros(1, relations.Relations)
        self._set_rule()

    def take(
        self,
        values: Floats,
        rows: Floats,
        times: Floats | None = None,
        skipped: Counts | None = None,
        local: Floats | None = None,
        scores: Floats | None = None,
    ) -> list[Episode]:
        """Take rows up to the first that has news, and return that. `count` says how far it got.

        `values` has the channels and then the inputs, and `rows` the predictor's answers. `local`
        is `times` by the local clock. `scores` is filled in, by rows and channels.
        """
        length, channels = len(values), len(self._channels)
        times = _NO_TIMES if times is None else times
        local = times if local is None else local
        skipped = _NO_JUMPS if skipped is None else skipped
        scores = _NO_SCORES if scores is None else scores
        if (
            values.shape[1] != channels + self._inputs
            or rows.shape[:2] != (length, channels)
            or not {len(times), len(local), len(skipped), len(scores)} <= {0, length}
            or scores.shape[1] not in (0, channels)
        ):
            raise ValueError("the values, rows and times do not match each other and the channels")
        done, first = 0, self._count
        while done < length:
            stop = length
            if self._start == self._count > 0 and (news := self._begin_reference()):
                return news
            if self._count < self._start:
                stop = min(self._start - first, length)
            state: Any = self._signal, self._channels, self._columns, PLANS
            parts: Any = (part[done:stop] for part in (values, rows, times, local, skipped, scores))
            taken = engine.run(*state, *parts)
            done += abs(taken)
            self._count += abs(taken)
            if taken > 0:
                continue
            if news := self._attend(scores[done - 1] if len(scores) else None):
                return news
        return []

    def accept(self, episode: Episode) -> Episode:
        """End an open episode. What the signal does now is then its normal."""
        history = self._history[episode.channel]
        one = next(one for one in reversed(history) if (one.index, one.serial) == episode.key[1:])
        one.accepted = True
        return self._hush(episode.channel, one)

    def teach(self, lessons: Sequence[Lesson]) -> list[Episode]:
        """Replace all that people have said, and return the episodes that end or come back."""
        news = []
        for channel, history in enumerate(self._history):
            for one in history:
                one.normal = None
            for lesson in (lesson for lesson in lessons if lesson.channel == channel):
                if meant := self._meant(lesson):
                    meant.normal = lesson.normal
                    if not lesson.normal:
                        self._unlearn(channel, meant)
            for one in history:
                if not one.over and one.normal and one.index is not None:
                    news.append(self._hush(channel, one))
                elif not one.over and one.index is None:
                    news += self._judge(channel, one)
        return news

    def prime(self, values: Floats, rows: Floats) -> None:
        """Take another recording of the same columns as the reference, before any row."""
        self.reference = 0, len(values)
        self._replay(values, rows)
        self._signal["primed"] = self._signal["stale"] = 1
        self.count, self.reference = 0, None
        self._channels["gap"] = 1
        self._channels["taken"] = -gauges.REACHES
        self._channels["course"]["beat"]["regular"] = 0
        self._channels["shapes"]["histories"]["rows"] = -_NEVER

    def forget(self, channel: int) -> None:
        """Learn a channel anew, as its samples have taken on another meaning."""
        kept = [one for one in self.open if one.channel == channel]
        self._channels[channel], self._history[channel] = _new_channels(1)[0], []
        self._relate_anew()
        for episode in kept:
            self._resume(episode, None)

    def forget_errors(self) -> None:
        """Learn the predictor's errors anew, as there is another one."""
        errors = (PLANS["cue"] == gauges.Cue.ERROR).nonzero()[0]
        for memory in (self._channels["normal"], self._channels["recent"]):
            memory["blocks"][:, :, errors] = memory["limits"]["centre"][:, errors] = math.nan
            memory["known"][:, errors] = memory["crossings"][:, errors] = 0
        self._channels["tolerated"][:, :, errors] = math.nan
        self._signal["stale"] = 1

    def sent_on_change(self, channel: int) -> None:
        """Say that a channel is silent for as long as nothing happens."""
        self._channels["outages"]["on_change"][channel] = 1

    def to_sections(self) -> dict[str, Section]:
        arrays = self._signal, self._channels, self._columns
        return {
            "memory": Section(VERSION, b"".join(array.tobytes() for array in arrays)),
            "history": Section(VERSION, _HISTORY.dump_json(self._history)),
            "open": Section(1, json.dumps(self.open).encode()),
        }

    @classmethod
    def from_sections(
        cls,
        sections: Mapping[str, Section],
        count: int,
        past: Past | None = None,
        resume: Sequence[Episode] = (),
        **options: Any,
    ) -> Self:
        """Carry on after `count` rows. Raises ValueError if a section is damaged.

        Sections of another version, or a new reference that has begun, make it learn from `past`.
        The episodes that were open, and those in `resume`, then stay open under their keys.
        """
        detectors = cls(**options)
        reference = detectors.reference
        if all(n in sections and sections[n].version == VERSION for n in ("memory", "history")):
            detectors._load(sections["memory"].data, sections["history"].data)
            if not reference or reference == detectors.reference or reference[0] >= count:
                detectors.count, detectors.reference = count, reference
                return detectors
            detectors = cls(**options)
        if "open" in sections:
            resume = [*_EPISODES.validate_json(bytes(sections["open"].data)), *resume]
        if past:
            detectors.count = count - len(past[0])
            detectors._replay(*past)
        detectors.count = count
        found = detectors.open
        for episode in resume:
            if not 0 <= episode.channel < len(detectors._channels):
                raise ValueError("an open episode names a channel that the signal does not have")
            own = (one for one in found if one.channel == episode.channel)
            match = next((one for one in own if _is_outage(one) == _is_outage(episode)), None)
            found = [one for one in found if one is not match]
            detectors._resume(episode, match, past)
        for episode in found:
            if "open" in sections and not _is_outage(episode):
                detectors.accept(episode)
        return detectors

    def _meant(self, lesson: Lesson) -> Occurrence | None:
        """The occurrence that began nearest a lesson. One that is forgotten is made anew."""
        history = self._history[lesson.channel]
        during = (
            one
            for one in history
            if one.onset <= lesson.last and (not one.over or lesson.first <= one.onset + one.length)
        )
        meant = min(during, key=lambda one: abs(one.onset - lesson.first), default=None)
        if meant is None and lesson.like:
            history.insert(0, meant := Occurrence(-1, lesson.first, None, over=True))
            meant.note(lesson.like, lesson.last + 1)
        return meant

    def _load(self, memory: bytes | memoryview, history: bytes | memoryview) -> None:
        self._history = _HISTORY.validate_json(bytes(history))
        if len(memory) != self.nbytes or len(self._history) != len(self._channels):
            raise ValueError("the detectors' memory has the wrong size")
        start = 0
        for array in (self._signal, self._channels, self._columns):
            array.view(np.uint8)[:] = np.frombuffer(memory, np.uint8, array.nbytes, start)
            start += array.nbytes
        caution = self._signal["rule"]["caution"][0]
        self._set_rule()
        self._signal["stale"] |= caution != self._signal["rule"]["caution"][0]

    def _replay(
        self, values: Floats, rows: Floats, times: Floats | None = None, local: Floats | None = None
    ) -> None:
        values, rows = np.array(values, order="C"), np.array(rows, order="C")
        times, first = _NO_TIMES if times is None else np.array(times), self._count
        local = times if local is None else local
        while (done := self._count - first) < len(values):
            self.take(values[done:], rows[done:], times[done:], local=local[done:])

    def _resume(self, episode: Episode, match: Episode | None, past: Past | None = None) -> None:
        """Keep an episode open whose state is lost: as the one that was found again, if any."""
        state, history = self._channels[episode.channel], self._history[episode.channel]
        if match:
            one = next(one for one in history if (one.index, one.serial) == match.key[1:])
            track = self._track(episode.channel, one)
        else:
            seen = past is not None and self._count - len(past[0]) + _LEARNING < episode.onset
            track = tracks.reopen(state, episode, self._count, seen)
            history.append(one := Occurrence(int(track["number"]), episode.onset, None))
        one.index, one.serial, one.onset = episode.index, episode.number, episode.onset
        one.repeats, track["onset_time"] = episode.repeats, episode.onset_time

    def _begin_reference(self) -> list[Episode]:
        """What came before a reference is no precedent, and what was open is over."""
        news, self._start = [self.accept(episode) for episode in self.open], _NEVER
        on_change = self._channels["outages"]["on_change"].copy()
        self._channels[:] = _new_channels(len(self._channels))
        self._channels["outages"]["on_change"] = on_change
        self._history = [[] for _ in self._channels]
        self._relate_anew()
        return news

    def _attend(self, scores: Floats | None) -> list[Episode]:
        """Do what the kernel stopped for."""
        shared = self._signal["relations"][0]
        if len(self._columns) and shared["offered"] >= shared["due"]:
            relations.fit(shared, self._columns, len(self._channels))
        news, ahead = [], float(self._signal["moment"]["ahead"][0])
        for channel in self._channels["news"].nonzero()[0].tolist():
            state, history = self._channels[channel], self._history[channel]
            state["news"], own = 0, state["tracks"]
            for place in own["news"].nonzero()[0].tolist():
                own[place]["news"] = 0
                if not any(one.number == own[place]["number"] for one in reversed(history)):
                    history.append(tracks.occurrence(own[place], int(state["born"]), ahead))
                for one in history:
                    if not one.over and tracks.place_of(state, one) == place:
                        news += self._judge(channel, one)
            if scores is not None and not (own["open"] > own["hushed"]).any():
                scores[channel] = min(scores[channel], engine.BELOW)
        return news

    def _track(self, channel: int, one: Occurrence) -> Any:
        state = self._channels[channel]
        return state["tracks"][tracks.place_of(state, one)]

    def _episode(self, channel: int, one: Occurrence) -> Episode:
        track = self._track(channel, one)
        return tracks.read(self._channels[channel], track, one, channel, self._count)

    def _judge(self, channel: int, one: Occurrence) -> list[Episode]:
        """Take an episode's news, and return it unless something explains the episode."""
        history, episode = self._history[channel], self._episode(channel, one)
        track = self._track(channel, one)
        one.note(episode, int(track["end"]))
        if (one.index is None or episode.outcome) and not one.accepted:
            earlier = [other for other in history if other.number < one.number]
            pinned = bool(self._signal["moment"]["pinned"][0])
            one.reason = explain(one, earlier, self._step(), pinned)
            if one.reason is None and one.index is None:
                one.index, one.repeats = self._count, sum(map(one.is_like, earlier))
        track["hushed"] = one.index is None
        stood = episode.kind in ("shift", "trend") and not one.stood
        one.stood |= stood
        one.dwelt |= bool(track["stayed"] > max(BRIEF, 0.8 * one.length))
        if (episode.outcome or (stood and track["sudden"])) and episode.aspect != "outage":
            self._remember(channel, one, episode)
        elif episode.aspect == "shape" and episode.score >= GRAVER and one.index is not None:
            shapes.forget(self._channels[channel]["shapes"], one.onset, self._count)
        if episode.outcome:
            one.over = True
            idle = [other for other in history if other.over and other.normal is None]
            if len(idle) > _KEPT:
                history.remove(idle[0])
        episode = tracks.in_hindsight(self._channels[channel], track, episode)
        return [] if one.index is None else [episode._replace(repeats=one.repeats)]

    def _step(self) -> float:
        """The seconds between the last two rows, or else by the rate, or else 0."""
        moment = self._signal["moment"][0]
        step = float(moment["time"] - moment["before"]) / (1 + int(moment["skipped"]))
        return step if step > 0 else 1 / self._rate if self._rate else 0.0

    def _hush(self, channel: int, one: Occurrence) -> Episode:
        episode, time = self._episode(channel, one), float(self._signal["moment"]["time"][0])
        track = self._track(channel, one)
        one.note(episode, int(track["end"]))
        one.index, track["hushed"], track["accepted"] = None, 1, 1
        return episode._replace(end=self._count, end_time=time, outcome="accepted")

    def _remember(self, channel: int, one: Occurrence, episode: Episode) -> None:
        """Let an episode into the memory, or else keep it out of the shapes too."""
        state = self._channels[channel]
        peaks = state["extremes" if one.stood and episode.outcome else "peaks"]
        if one.dwelt and one.reason:  # what is switched on is also switched off
            peaks[:, _JUMPS] = np.fmax(*np.abs(peaks[:, _JUMPS])) * [[1], [-1]]
        limits = state["normal"]["limits"] if one.stood else state["limits"]
        centre, bounds = limits["centre"], limits["bounds"]
        with np.errstate(all="ignore"):
            scores = np.nan_to_num((peaks - centre) / (bounds - centre), nan=0.0, neginf=0.0)
        gravest = scores[:, 1:].max()  # the first may be keen, and the others see what it does
        learnt = is_learnt(one, self._history[channel], gravest, bool(episode.outcome))
        learnt &= one.stood or not state["tracks"][FRESH]["open"]  # or the peaks are its follower's
        if learnt and not self._signal["moment"]["pinned"][0]:
            near = (scores > _NEAR) | (np.isnan(centre) & np.isfinite(peaks))
            places = np.argwhere(near & (PLANS["margin"] > 0)).tolist()
            one.lapse = int(LAPSE * state["course"]["seen"])
            one.learnt += [(side, gauge, peaks[side, gauge].item()) for side, gauge in places]
            self._tolerate(channel, one)
            if (one.reason or one.is_swing) and one.age < _YOUNG and not state["meeting"]:
                state["meeting"] = min(2 * state["course"]["seen"], _YOUNG)
        elif episode.end is not None or episode.aspect == "shape":
            shapes.forget(state["shapes"], one.onset, episode.end or self._count)

    def _tolerate(self, channel: int, one: Occurrence) -> None:
        tolerated = self._channels[channel]["tolerated"]
        for side, gauge, figure in one.learnt:
            tolerated[side, gauge] = (np.fmax, np.fmin)[side](tolerated[side, gauge], figure)
            lapses = self._channels[channel]["lapses"]
            lapses[side, gauge] = one.lapse
        self._signal["stale"] = 1

    def _unlearn(self, channel: int, one: Occurrence) -> None:
        if one.learnt:
            one.learnt, self._channels[channel]["tolerated"] = [], math.nan
            for other in self._history[channel]:
                self._tolerate(channel, other)

    def _set_rule(self) -> None:
        rule = self._signal["rule"]
        rule["caution"], rule["keenness"] = CAUTION[self.sensitivity]
        for name, constant in RULE.items():
            rule[name] = constant
        rule["unseen"] = UNSEEN * bool(self.reference or self._signal["primed"][0])
        rule["crowding"] *= math.log(max(len(self._channels), 1))


@compiled_ahead
def warm_up() -> None:
    Detectors(1).take(np.zeros((1, 1)), np.zeros((1, 1, 4)))


def _is_outage(episode: Episode) -> bool:
    return episode.aspect == "outage"


def _new_channels(count: int) -> NDArray[Any]:
    channels = np.zeros(count, Channel)
    channels["tolerated"] = channels["cues"] = channels["waiting"] = math.nan
    channels["limits"]["centre"] = math.nan
    for memory in (channels["normal"], channels["recent"]):
        memory["limits"]["centre"] = memory["middle"] = math.nan
        memory["block"] = [[-math.inf], [math.inf], [0.0]]
    return channels
