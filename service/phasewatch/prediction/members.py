"""The registry of each kind's members, and where they lie in a channel's memory."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from phasewatch.kernels.arithmetic import padded
from phasewatch.kernels.compiling import (
    COUNT,
    Floats,
    Vector,
    record_at,
    words,
)
from phasewatch.kernels.lanes import WIDTH
from phasewatch.precompiling import compiled_ahead
from phasewatch.prediction import adjustment, engine, gate
from phasewatch.prediction.mixing import MOST_MEMBERS
from phasewatch.prediction.models import analogue, echo, last_value, linear
from phasewatch.prediction.models.contract import Model, Span, address_of
from phasewatch.prediction.models.grbf import network
from phasewatch.prediction.models.prnn import joint, paper

_LARGEST_COUNT = 2**53


class Member(NamedTuple):
    model: Model
    settings: Mapping[str, Any] = {}
    idle_below: float = 0.0
    """With less of the mix than this, it is mostly told to idle."""


def _analogue(reach: int, neighbours: int, **settings: float) -> Member:
    return Member(analogue, {"reach": reach, "neighbours": neighbours, **settings})


AUTO = {
    "linear": Member(linear, {"lags": 64, "forgetting": 0.999}),
    "linear-fast": Member(linear, {"lags": 16, "forgetting": 0.98}),
    "prnn": Member(
        joint,
        {"modules": 2, "neurons": 8, "taps": 7, "fir_taps": 7, "fed_back": 3, "boldness": 2},
        idle_below=0.3,
    ),
    "grbf": Member(
        network, {"terms": 160, "dimension": 8, "order": 2, "adapted": 56}, idle_below=0.3
    ),
    "analogue-short": _analogue(1792, neighbours=8, order=1, forgetting=0.8),
    "analogue-long": _analogue(2048, neighbours=8, order=0, forgetting=0.95),
    "analogue-near": _analogue(256, neighbours=3, order=0, forgetting=0.95),
    "analogue-alone": _analogue(1024, neighbours=5, order=1, forgetting=0.35, alone=True),
    "echo": Member(echo),
    "last-value": Member(last_value),
}
"""The members of `auto`. The first leads: others may correct its prediction."""

ALONE: dict[str, Model] = {"linear": linear, "prnn": joint, "paper": paper, "grbf": network}
"""The one model of each other kind, or of a form of it."""


def members(options: Mapping[str, Any]) -> dict[str, Member]:
    """The members of a predictor with these options, by name."""
    kind = options["kind"]
    if kind == "auto":
        return dict(AUTO)
    model = ALONE.get(options.get("form", kind), ALONE[kind])
    settings = {name: options[name] for name in model.Plan.dtype.names or () if name in options}
    return {kind: Member(model, settings)}


class Integers(NamedTuple):
    """The name, word and highest value of each integer of a record."""

    names: list[str]
    places: Vector
    limits: Vector

    @classmethod
    def of(cls, record: np.dtype[Any], limits: Mapping[str, int]) -> "Integers":
        found = dict(_integers(record))
        highest = [limits.get(name, _LARGEST_COUNT) for name in found.values()]
        return cls([*found.values()], np.array([*found], np.intp), np.array(highest, np.uint64))


class Part(NamedTuple):
    """A stretch of the memory that is saved as one section."""

    section: str
    version: int
    words: slice
    record: np.dtype[Any]
    counts: Integers
    arrays: Mapping[str, tuple[str, slice]] = {}
    settings: Mapping[str, Any] = {}

    def array(self, memory: Floats, name: str) -> Vector:
        """One of a member's arrays, given this part's own memory."""
        precision, place = self.arrays[name]
        return memory[..., place].view(precision)


class Layout:
    """The engine's state, then each member's state and arrays. Refuses what does not fit."""

    def __init__(self, members: Mapping[str, Member]) -> None:
        self.signal = _engine_part("signal", engine.SIGNAL_VERSION, {"gate.opened": gate.OPENING})
        self.mix = _engine_part("mix", engine.MIX_VERSION, {})
        fitted = _engine_part("adjustment", adjustment.VERSION, {})
        self.adjustment = fitted._replace(section=" ".join(["adjustment", *members]))
        if not 1 <= len(members) <= MOST_MEMBERS:
            raise ValueError(f"a predictor has 1 to {MOST_MEMBERS} members, not {len(members)}")
        self.members: dict[str, Part] = {}
        self.size, self._members = words(engine.Channel), members
        for name, member in members.items():
            self.members[name] = part = _member_part(name, member, self.size)
            self.size = part.words.stop

    @property
    def parts(self) -> list[Part]:
        mixed = [self.adjustment] if len(self.members) > 1 else []
        return [self.signal, self.mix, *mixed, *self.members.values()]

    @cached_property
    def plans(self) -> Floats:
        """A row a member, for the engine: its `Place`, then its plan. This compiles the models."""
        members = self._members.values()
        longest = max(words(member.model.Plan) for member in members)
        plans = np.zeros((len(members), engine.PLAN_AT + longest))
        for plan, member, part in zip(plans, members, self.members.values(), strict=True):
            place = address_of(member.model), part.words.start, part.words.stop, member.idle_below
            record_at(plan, engine.Place)[...] = place
            own = record_at(plan[engine.PLAN_AT :], member.model.Plan)
            spans = {array: (at.start, at.stop) for array, (_, at) in part.arrays.items()}
            for field, value in {**member.settings, **spans}.items():
                own[field] = value
        return plans

    @cached_property
    def _counts(self) -> Integers:
        names, _, limits = zip(*(part.counts for part in self.parts), strict=True)
        places = [part.words.start + part.counts.places for part in self.parts]
        return Integers([*chain(*names)], np.concatenate(places), np.concatenate(limits))

    def check(self, memory: Floats) -> None:
        """Raise ValueError unless kernels can run on these channels without leaving them."""
        names, places, limits = self._counts
        wrong = memory.view(np.uint64).take(places, axis=1) > limits
        if np.count_nonzero(wrong):
            raise ValueError(f"{names[wrong.any(axis=0).argmax()]} is out of range")

    def allocate(self, channels: int) -> Floats:
        """The memory of channels that have seen nothing."""
        return aligned(channels * self.size).reshape(channels, self.size)


@compiled_ahead
def compile_auto() -> None:
    """In the reverse of the order in which a predictor asks, so that two processes meet halfway."""
    rows, nothing = np.zeros((0, 0)), np.zeros(0)
    engine.run(rows, rows, nothing, nothing, 0, rows, np.zeros((0, 0, 4)), 0, 0, False)
    for member in reversed(AUTO.values()):
        address_of(member.model)


def aligned(size: int) -> Floats:
    """Zeros that start on a cache line, for speed."""
    spare = np.zeros(size + WIDTH)
    start = -spare.ctypes.data // 8 % WIDTH
    return spare[start : start + size]


def _engine_part(name: str, version: int, limits: Mapping[str, int]) -> Part:
    record, offset = cast(Any, engine.Channel.dtype.fields)[name][:2]
    place = slice(offset // 8, (offset + record.itemsize) // 8)
    return Part(name, version, place, record, Integers.of(record, limits))


def _member_part(name: str, member: Member, start: int) -> Part:
    model = member.model
    arrays: dict[str, tuple[str, slice]] = {}
    blueprint, size = model.blueprint(member.settings), words(model.State)
    for array, (precision, length) in blueprint.arrays.items():
        slots = -(-length * np.dtype(precision).itemsize // 8)
        arrays[array] = precision, slice(size, size + slots)
        size += padded(slots)
    fields = model.Plan.dtype.names or ()
    spans = {field for field in fields if model.Plan.dtype[field] == Span.dtype}
    if wrong := (set(member.settings) - set(fields)) | (set(arrays) ^ spans):
        raise ValueError(f"member {name!r} and its model's plan disagree on {sorted(wrong)}")
    counts = Integers.of(model.State.dtype, blueprint.limits)
    if unknown := set(blueprint.limits) - set(counts.names):
        raise ValueError(f"member {name!r} has no integers named {sorted(unknown)} to limit")
    # A member with other settings is another member, so they are part of its section's name.
    section = " ".join(["member", name, *(f"{k}={v}" for k, v in member.settings.items())])
    place = slice(start, start + size)
    return Part(section, model.VERSION, place, model.State.dtype, counts, arrays, member.settings)


def _integers(record: np.dtype[Any], prefix: str = "", at: int = 0) -> Iterator[tuple[int, str]]:
    for name, (field, offset, *_) in (record.fields or {}).items():
        if field.names:
            yield from _integers(field, f"{prefix}{name}.", at + offset)
        elif field.base == COUNT:
            for byte in range(at + offset, at + offset + field.itemsize, 8):
                yield byte // 8, prefix + name
