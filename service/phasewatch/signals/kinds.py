"""Channels that are more than a real number on an even clock, as signals that are just that.

A counter becomes its rate, an angle loses its wrap, a value that is sent on change is held, and a
slow channel is left alone between its readings. Predictions are then turned back into the channel's
own terms, and onto its states or within its bounds. An analog channel passes through untouched.
"""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, get_args

import numpy as np

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import (
    Counts,
    Floats,
    Struct,
    Vector,
    entry_point,
    kernel,
    overlay,
)
from phasewatch.sections import Section
from phasewatch.signals import recognition
from phasewatch.signals.names import ChannelKind, positions
from phasewatch.signals.recognition import (
    ANALOG,
    ANGLE,
    BOUNDED,
    COUNTER,
    FALL,
    MOST_STATES,
    ON_CHANGE,
    SLOW,
    STATE,
    Angle,
    Channel,
    is_kind,
)

KINDS: tuple[ChannelKind, ...] = get_args(ChannelKind)
NOT_DUE = math.inf
"""Stands in the rows between a slow channel's readings. The models do not move."""
SENT_ON_CHANGE, RESTS = 4, 5
"""News of a channel, like `FALL`, `RESET` and `BACK`."""

_SECTION, _VERSION = "kinds", 4
_LARGEST = sys.float_info.max
_FALL_SCORE = 6.0  # the models never see a counter's fall, so they cannot score it
_ROUND = 0.75  # of a turn from its mean direction, an angle has gone round
_NEXT_STEP = 3.0  # of half the last step: the most that recognition takes for a like one
_OVERDUE = 1.5  # periods after which a slow reading will not come
_FEW_CHANGES = 16  # of a counter's rate, which then holds nothing to judge
_NO_JUMPS = np.zeros(0, np.int64)
_MOST_KEPT = 1  # rows whose buffers serve the next call too
_TRANSFORMED, _EVENTFUL = 1, 2


class Terms(Struct):
    """How a channel's prediction at one row relates to its readings."""

    form: int  # ANALOG, COUNTER, ANGLE or STATE
    afresh: int  # whether the models' past is in other terms than this row
    reformed: int  # whether the detectors' past is
    news: int  # of a counter's fall, or that the channel is sent on change
    top: float  # the reading that it fell from
    may_rest: int  # whether a rate of zero is no news
    by_rate: int  # whether the detectors watch its rate
    reading: float
    watched: float  # the reading as the detectors see it
    base: float  # the last reading, or the direction about which an angle is watched
    scale: float  # the rows to a counter's next reading, an angle's period, or a deadband's reach
    low: float
    high: float  # a bound, or a counter's modulus
    states: int  # seen so far
    holds: int  # whether the next row should repeat the reading


class Encoded(NamedTuple):
    values: Floats
    """What the models learn: rows by columns."""
    terms: Floats
    eventful: bool
    """Whether any row has `afresh`, `reformed` or `news`."""

    def field(self, name: str) -> Vector:
        """One of the `Terms`, as rows by channels."""
        return self.terms.view(Terms.dtype)[name][..., 0]

    def runs(self, change: str) -> Iterator[tuple[slice, list[int]]]:
        """The rows, cut before each `afresh` or `reformed`, with the channels that change there."""
        if not self.eventful:
            yield slice(0, len(self.values)), []
            return
        changed = self.field(change)
        starts = (np.flatnonzero(changed[1:].any(axis=1)) + 1).tolist()
        for start, stop in pairwise([0, *starts, len(changed)]):
            yield slice(start, stop), np.flatnonzero(changed[start]).tolist()


class Kinds:
    """The same rows give the same answers, however they are cut into calls."""

    def __init__(self, channels: int) -> None:
        self._memory = np.zeros((channels, Channel.dtype.itemsize // 8))
        self._values: Floats = np.empty((0, 0))
        self._terms = self._values

    @property
    def channels(self) -> Vector:
        """What is known of each, as a `Channel`."""
        return self._memory.view(Channel.dtype)[:, 0]

    @property
    def nbytes(self) -> int:
        return self._memory.nbytes

    def current(self) -> list[ChannelKind]:
        """Each channel's kind, as given or as recognised so far."""
        return [KINDS[_kind(memory)] for memory in self._memory]

    def are_analog(self) -> bool:
        return all(kind == "analog" for kind in self.current())

    def watched_by_rate(self) -> list[int]:
        ours = self.channels
        return np.flatnonzero((ours["form"] == COUNTER) | ours["angle"]["spinning"]).tolist()

    def sent_on_change(self) -> list[int]:
        return np.flatnonzero(self.channels["on_change"]).tolist()

    def interrupt(self) -> None:
        """The next rows do not follow the latest, so a counter's step to them means nothing."""
        self.channels["counter"]["interrupted"] = 1

    def override(self, kinds: Mapping[str, str], names: Sequence[str]) -> None:
        """Take these channels to be of these kinds from the next row on, and recognise the rest."""
        for kind in kinds.values():
            if kind not in KINDS:
                raise ValueError(
                    f"unknown kind of channel {kind!r}; choose from {', '.join(KINDS)}"
                )
        given = np.zeros(len(names), np.int64)
        given[positions(list(kinds), names)] = [KINDS.index(kind) + 1 for kind in kinds.values()]
        self.channels["given"] = given

    def add_channels(self, count: int) -> None:
        self._memory = np.vstack([self._memory, np.zeros((count, self._memory.shape[1]))])

    def encode(self, values: Floats, skipped: Counts | None = None) -> Encoded | None:
        """Take rows by columns, of which the channels come first. None if all of them are analog.

        The result holds until the next call.
        """
        encoded, terms = self._values, self._terms
        if encoded.shape != values.shape or terms.shape[1] != len(self._memory):
            encoded = np.empty(values.shape)
            terms = np.empty((len(values), len(self._memory), Terms.dtype.itemsize // 8))
            if len(values) <= _MOST_KEPT:
                self._values, self._terms = encoded, terms
        jumps = _NO_JUMPS if skipped is None else skipped
        found = _encode(self._memory, values, jumps, encoded, terms)
        return Encoded(encoded, terms, bool(found & _EVENTFUL)) if found else None

    def as_learnt(self, values: Floats) -> Floats:
        """The latest rows again, in the terms that the models now learn."""
        twin, ours = Kinds(len(self._memory)), self.channels
        paces = np.select([ours["slow"] != 0, ours["on_change"] != 0], [SLOW, ON_CHANGE], ANALOG)
        twin.channels["given"] = 1 + np.where(ours["form"] == ANALOG, paces, ours["form"])
        encoded = twin.encode(values)
        if encoded is None:
            return values
        turns = ours["angle"]["turns"] - twin.channels["angle"]["turns"]
        encoded.values[:, : len(ours)] += turns * ours["angle"]["period"]
        return encoded.values

    def decode(self, encoded: Encoded, rows: Floats) -> None:
        """Turn the models' next, lower, upper and score into the channels' own terms, in place."""
        _decode(self._memory, encoded.terms, rows)

    def standing(self, steps: int) -> Encoded:
        """The terms of the standing prediction, for each of the steps of a forecast."""
        terms = np.zeros((steps, len(self._memory), Terms.dtype.itemsize // 8))
        for memory, own in zip(self._memory, terms[0], strict=True):
            _describe_standing(memory, own)
        terms[1:] = terms[0]
        standing = Encoded(np.empty((steps, 0)), terms, False)
        standing.field("holds")[:] = 0
        return standing

    def to_sections(self) -> dict[str, Section]:
        return {_SECTION: Section(_VERSION, self._memory.tobytes())}

    def restore(self, sections: Mapping[str, Section]) -> bool:
        """Take up saved state, or return False if there is none of this version.

        Raises ValueError if it is damaged.
        """
        version, data = sections.get(_SECTION, (None, b""))
        if version != _VERSION:
            return False
        if len(data) != self.nbytes:
            raise ValueError("the size of its kinds does not match its channels")
        saved = np.frombuffer(data, Channel.dtype)
        limits = [
            (saved["given"], len(KINDS)),
            (saved["form"], ANGLE),
            (saved["pace"]["period"], 2**62),
            (saved["filling"]["period"], 2**62),
            (saved["states"]["count"], MOST_STATES),
        ]
        if not all(((field >= 0) & (field <= most)).all() for field, most in limits):
            raise ValueError("its kinds are out of range")
        self._memory[:] = np.frombuffer(data).reshape(self._memory.shape)
        return True


def in_hindsight(samples: Floats, given: ChannelKind | None = None) -> tuple[ChannelKind, Floats]:
    """The kind of a whole stretch, and all of it in the terms in which that kind is learnt."""
    kinds, kind = Kinds(1), given
    if kind is None:
        kinds.encode(samples[:, None].copy())
        (kind,) = kinds.current()
        if kind == "slow" and kinds.channels["filled"][0]:  # it has no empty rows to leave out
            kind = "analog"
    if kind not in ("counter", "on_change"):
        return kind, samples
    known = Kinds(1)
    known.override({"": kind}, [""])
    encoded = known.encode(samples[:, None].copy())
    if encoded is None:
        return kind, samples
    if kind == "on_change":
        return kind, encoded.values[:, 0].copy()
    rates = encoded.field("watched")[:, 0].copy()
    straight = np.count_nonzero(np.diff(rates[~np.isnan(rates)])) < _FEW_CHANGES
    even = straight or kinds.channels["counter"]["rises"]["timely"][0]
    if even and not given and not (np.diff(samples) < 0).any():
        return "analog", samples
    return kind, rates


@entry_point
def _kind(memory: Floats) -> int:
    channel = overlay(memory, Channel)
    if channel.given:
        return channel.given - 1
    if channel.form != ANALOG or channel.states.found:
        return channel.form if channel.form != ANALOG else STATE
    if channel.slow or channel.on_change:
        return SLOW if channel.slow else ON_CHANGE
    return BOUNDED if channel.low.found or channel.high.found else ANALOG


@kernel
def _take_reading(channel: Channel, value: float, terms: Terms) -> float:
    """Learn a reading, and return what the models should."""
    counter, angle, rate, news = channel.counter, channel.angle, math.nan, 0
    terms.top = counter.top
    if channel.readings and not counter.interrupted:
        if not channel.filled:
            recognition.note_pace(channel, value)
        if value != channel.last:
            recognition.note_change(channel, value)
        rate, news = recognition.count(channel, value)
    else:
        counter.top = counter.earlier = value
        counter.age = counter.since_reset = counter.fallen = counter.interrupted = 0
    recognition.note_value(channel, value)
    recognition.turn(channel, value)
    # A reading that equals the one before is known for one only once it is overdue.
    late = channel.pace.idle + 1 - round(channel.pace.period)
    channel.elapsed = channel.pace.idle = max(late, 0) * (channel.filled and value == channel.last)
    channel.last, channel.readings, channel.empty = value, channel.readings + 1, 0

    form = COUNTER if recognition.is_counter(channel) else ANALOG
    form = ANGLE if is_kind(channel, ANGLE, angle.found) else form
    slow = is_kind(channel, SLOW, channel.pace.slow | channel.filling.found)
    # An angle that is unwrapped from here on carries on from its past.
    terms.reformed = form != channel.form and (form == COUNTER or channel.form != ANALOG)
    filled = slow and channel.filling.found != 0
    terms.reformed |= form == COUNTER and filled != channel.filled
    terms.afresh = terms.reformed or slow != channel.slow
    on_change = form != COUNTER and not slow and is_kind(channel, ON_CHANGE, channel.pace.on_change)
    terms.news = SENT_ON_CHANGE * (on_change and not channel.on_change)
    channel.form, channel.slow, channel.filled, channel.on_change = form, slow, filled, on_change
    rested, channel.may_rest = channel.may_rest, recognition.may_rest(channel)
    if form == COUNTER:
        terms.news = news or RESTS * (rested != channel.may_rest)
        terms.watched = rate if math.isnan(rate) else clip(rate, -_LARGEST, _LARGEST)
        # Models that start here need a sample to forecast from.
        return counter.rate if terms.afresh and math.isnan(rate) else terms.watched
    if form == ANGLE:
        _watch_angle(angle, value, terms)
        return value + angle.turns * angle.period
    return value


@kernel
def _watch_angle(angle: Angle, value: float, terms: Terms) -> None:
    """Near its mean direction; or by its rate, once it has gone round at a steady pace."""
    terms.watched = value + angle.folds * angle.period
    angle.count += 1
    away = terms.watched - angle.centre if angle.count > 1 else 0.0
    angle.centre = terms.watched - away + away / angle.count
    if abs(away) > _ROUND * angle.period:
        angle.folds -= math.copysign(1.0, away)  # it is next seen on the near side
        if not angle.spinning and recognition.is_steady(angle):
            angle.spinning = terms.reformed = 1
    if angle.spinning:
        terms.watched = angle.step


@kernel
def _take_gap(channel: Channel) -> float:
    """What the models learn from a row with no reading."""
    pace = channel.pace
    channel.empty, pace.idle = channel.empty + 1, pace.idle + 1
    if channel.slow:
        if pace.idle <= _OVERDUE * pace.period:
            return NOT_DUE
        pace.idle -= max(1, round(pace.period))
    elif channel.on_change:
        return channel.last + channel.angle.turns * channel.angle.period
    return math.nan


@kernel
def _describe(channel: Channel, terms: Terms) -> bool:
    """Fill in how to read the standing prediction, and say whether that changes it."""
    counter, angle, given = channel.counter, channel.angle, channel.given == BOUNDED + 1
    low = is_kind(channel, BOUNDED, channel.low.found) and (channel.low.repeats or not given)
    high = is_kind(channel, BOUNDED, channel.high.found) and (channel.high.repeats or not given)
    terms.low = channel.low.value if low else -math.inf
    terms.high = channel.high.value if high else math.inf
    terms.may_rest = channel.may_rest
    terms.holds = channel.filled and abs(channel.pace.idle + 1 - channel.pace.period) > 0.5
    terms.form, terms.by_rate = channel.form, channel.form == COUNTER or angle.spinning
    if channel.form == COUNTER:
        terms.base = counter.top if counter.fallen and counter.returns else channel.last
        terms.scale = max(channel.elapsed + 1.0, channel.pace.period * channel.slow)
        terms.low, terms.high = min(channel.low.value, 0.0), counter.modulus
        if counter.punctual and counter.since_reset - channel.elapsed == counter.between_resets:
            terms.base = counter.floor - counter.rate * terms.scale
    elif channel.form == ANGLE:
        terms.base, terms.scale = angle.last + angle.folds * angle.period, angle.period
        terms.low = -angle.signed * angle.period / 2
    elif channel.readings and is_kind(channel, STATE, channel.states.found):
        terms.form, terms.states = STATE, channel.states.count
        terms.low, terms.high, terms.base = channel.low.value, channel.high.value, channel.last
    else:
        terms.base, terms.scale = channel.last, channel.on_change * _NEXT_STEP * channel.pace.step
    return bool(terms.form != ANALOG or low or high or channel.on_change or channel.filled)


@entry_point
def _describe_standing(memory: Floats, terms: Floats) -> None:
    _describe(overlay(memory, Channel), overlay(terms, Terms))


@entry_point
def _encode(memory: Floats, values: Floats, skipped: Counts, encoded: Floats, out: Floats) -> int:
    found = 0
    for row in range(len(values)):
        rows = 1 + (skipped[row] if skipped.size else 0)
        for i in range(len(memory), values.shape[1]):
            encoded[row, i] = values[row, i]
        for i in range(len(memory)):
            channel, terms = overlay(memory[i], Channel), overlay(out[row, i], Terms)
            value = terms.reading = terms.watched = values[row, i]
            terms.afresh = terms.reformed = terms.news = 0
            if channel.readings:
                counter = channel.counter
                channel.elapsed, channel.dwell = channel.elapsed + rows, channel.dwell + rows
                counter.age, counter.earlier_age = counter.age + rows, counter.earlier_age + rows
                counter.since_reset += rows
            pace = channel.pace
            if channel.filled and value == channel.last and pace.idle + 1 < _OVERDUE * pace.period:
                value, terms.watched, pace.idle = NOT_DUE, channel.watched, pace.idle + 1
            elif not math.isnan(value):
                value = _take_reading(channel, value, terms)
                channel.watched = terms.watched
            elif channel.readings:
                value = _take_gap(channel)
            encoded[row, i] = value
            held = math.isnan(values[row, i]) and not math.isnan(value)
            found |= _TRANSFORMED * (_describe(channel, terms) or held)
            found |= _EVENTFUL * (terms.afresh or terms.reformed or terms.news != 0)
    return found


@entry_point
def _decode(memory: Floats, described: Floats, rows: Floats) -> None:
    for row in range(len(rows)):
        for i in range(len(memory)):
            terms, own = overlay(described[row, i], Terms), rows[row, i]
            _in_own_terms(overlay(memory[i], Channel), terms, own)
            if math.isnan(terms.reading):
                own[3] = math.nan
                continue
            if math.isnan(terms.watched) or math.isnan(own[3]):
                own[3] = _FALL_SCORE * (terms.news == FALL)
            if terms.holds:  # the interval still holds the next reading, which may come early
                own[0] = terms.reading
                own[1], own[2] = np.minimum(own[1], own[0]), np.maximum(own[2], own[0])


@kernel
def _in_own_terms(channel: Channel, terms: Terms, own: Floats) -> None:
    value, below, above = own[0], own[0] - own[1], own[2] - own[0]
    low, high = terms.low, terms.high
    if terms.form == COUNTER:
        counted = terms.scale * max(value, 0.0)
        value = (terms.base + counted) % high if high else terms.base + counted
        below, above, high = (
            min(terms.scale * below, counted),
            terms.scale * above,
            _LARGEST,
        )
    elif terms.form == ANGLE:
        value, low, high = low + (value - low) % terms.scale, -math.inf, math.inf
        below, above = min(below, terms.scale / 2), min(above, terms.scale / 2)
    elif terms.form == STATE:
        value, states = terms.base, channel.states.values
        for state in states[: terms.states]:
            value = state if abs(state - own[0]) < abs(value - own[0]) else value
        below, above = max(value - own[1], 0.0), max(own[2] - value, 0.0)
    elif terms.scale:  # the models' interval is for the rows that merely hold a reading
        below = max(below, value - terms.base + terms.scale)
        above = max(above, terms.base + terms.scale - value)
        low, high = max(low, -_LARGEST), min(high, _LARGEST)
    elif not (value < low or value > high or own[1] < low or own[2] > high):
        return
    own[0] = clip(value, low, high)
    if not math.isnan(own[1]):
        own[1], own[2] = clip(own[0] - below, low, high), clip(own[0] + above, low, high)


@entry_point
def as_watched(described: Floats, rows: Floats) -> None:
    """Turn predictions of readings into those of `Terms.watched`, in place."""
    for row in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            terms, own = overlay(described[row, i], Terms), rows[row, i]
            turns = 0.0
            if terms.form == ANGLE:
                turns = np.floor((terms.base - own[0]) / terms.scale + 0.5)
            for k in range(3):
                if terms.holds:
                    own[k] = terms.watched
                elif terms.form == COUNTER:
                    own[k] = (own[k] - terms.base) / terms.scale
                elif terms.form == ANGLE:
                    own[k] += turns * terms.scale - terms.by_rate * terms.base
