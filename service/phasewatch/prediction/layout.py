"""Where everything lies in a channel's memory. The members alone decide it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from phasewatch.kernels.arithmetic import padded
from phasewatch.kernels.compiling import Vector, record_at, words
from phasewatch.kernels.lanes import WIDTH
from phasewatch.prediction import engine, gate
from phasewatch.prediction.members import MODELS, PLACE, SETTINGS_AT, Member
from phasewatch.signals.samples import Floats

_LARGEST_COUNT = 2**53


class Part(NamedTuple):
    """A stretch of the memory that is saved as one section."""

    section: str
    version: int
    words: slice
    record: np.dtype[Any]
    counts: list[tuple[str, int, int]]  # the name, word and highest value of each integer
    arrays: Mapping[str, tuple[str, slice]] = {}
    settings: Mapping[str, Any] = {}

    def array(self, memory: Floats, name: str) -> Vector:
        """One of a member's arrays, given this part's own memory."""
        precision, place = self.arrays[name]
        return memory[..., place].view(precision)

    def check(self, memory: Floats) -> None:
        """Raise ValueError unless kernels can run on these rows without leaving them."""
        names, places, limits = zip(*self.counts, strict=True)
        wrong = memory.view(np.uint64)[:, places] > np.array(limits, np.uint64)
        if wrong.any():
            raise ValueError(f"{names[wrong.any(axis=0).argmax()]} is out of range")


class Layout:
    """The engine's record, then each member's record and arrays."""

    def __init__(self, members: Mapping[str, Member]) -> None:
        self.signal = _engine_part("signal", engine.SIGNAL_VERSION, {"gate.opened": gate.OPENING})
        self.mix = _engine_part("mix", engine.MIX_VERSION, {})
        self.members: dict[str, Part] = {}
        self.size = words(engine.CHANNEL)
        longest = max(words(model.PLAN) for model in MODELS)
        self.plans = np.zeros((len(members), SETTINGS_AT + longest))
        for plan, (name, member) in zip(self.plans, members.items(), strict=True):
            self.members[name] = part = _member_part(name, member, self.size)
            index, self.size = MODELS.index(member.model), part.words.stop
            record_at(plan, PLACE)[...] = index, part.words.start, self.size, member.idle_below
            own = record_at(plan[SETTINGS_AT:], member.model.PLAN)
            places = {array: (at.start, at.stop) for array, (_, at) in part.arrays.items()}
            for field, value in {**member.settings, **places}.items():
                own[field] = value

    def allocate(self, channels: int) -> Floats:
        """The memory of channels that have seen nothing."""
        return aligned(channels * self.size).reshape(channels, self.size)


def aligned(size: int) -> Floats:
    """Zeros that start on a cache line, for speed."""
    spare = np.zeros(size + WIDTH)
    start = -spare.ctypes.data // 8 % WIDTH
    return spare[start : start + size]


def _engine_part(name: str, version: int, limits: Mapping[str, int]) -> Part:
    record, offset = cast(Any, engine.CHANNEL.fields)[name][:2]
    place = slice(offset // 8, (offset + record.itemsize) // 8)
    return Part(name, version, place, record, list(_counts(record, limits)))


def _member_part(name: str, member: Member, start: int) -> Part:
    model = member.model
    arrays: dict[str, tuple[str, slice]] = {}
    blueprint, size = model.blueprint(member.settings), words(model.STATE)
    for array, (precision, length) in blueprint.arrays.items():
        slots = -(-length * np.dtype(precision).itemsize // 8)
        arrays[array] = precision, slice(size, size + slots)
        size += padded(slots)
    # A member with other settings is another member, so they are part of its section's name.
    section = " ".join(["member", name, *(f"{k}={v}" for k, v in member.settings.items())])
    counts = list(_counts(model.STATE, blueprint.limits))
    place = slice(start, start + size)
    return Part(section, model.VERSION, place, model.STATE, counts, arrays, member.settings)


def _counts(
    record: np.dtype[Any], limits: Mapping[str, int], prefix: str = "", at: int = 0
) -> Iterator[tuple[str, int, int]]:
    for name, (field, offset, *_) in (record.fields or {}).items():
        if field.names:
            yield from _counts(field, limits, f"{prefix}{name}.", at + offset)
        elif field.base.kind == "i":
            for byte in range(at + offset, at + offset + field.itemsize, 8):
                yield prefix + name, byte // 8, limits.get(prefix + name, _LARGEST_COUNT)
