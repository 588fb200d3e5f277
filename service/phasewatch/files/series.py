"""From series that each have their own length and rate, as in most binary files, to a table."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasewatch.files.channels import (
    MAX_CHANNELS,
    Channel,
    Choice,
    Role,
    choose,
    runs_of,
    with_roles,
)
from phasewatch.files.errors import SeveralClocks, UnreadableFile, check_size
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.times import numeric_times
from phasewatch.files.timing import Times, Timing, located, read_timing
from phasewatch.signals.zones import zone_of

RATE_NAME = re.compile(r"(?i)fs|sr|s?rate|sfreq|sampl(e|ing)_?(rate|freq(uency)?)")


@dataclass(frozen=True)
class Series:
    channel: Channel
    length: int
    load: Callable[[], NDArray[Any]]
    timing: Timing = field(default_factory=Timing)


def starting(moment: datetime | None, rate: float) -> Timing:
    """The timing of a recording whose header gives its rate, and perhaps its start."""
    if moment is None:
        return Timing(rate)
    start = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    zone = zone_of(moment.tzinfo, np.array([start])) if moment.tzinfo else None
    return Timing(rate, start, dated=True, zone=zone)


def check_together(choice: Choice, clocks: Iterable[Hashable]) -> None:
    """Raise SeveralClocks unless the chosen channels all have the same of these."""
    groups: dict[Hashable, list[str]] = {}
    for channel, clock in zip(choice.channels, clocks, strict=True):
        groups.setdefault(clock, []).append(channel.name)
    if len(groups) > 1:
        raise SeveralClocks(list(groups.values()))


def gather(series: Sequence[Series], request: Request) -> Block:
    choice = choose([one.channel for one in series], request)
    chosen = [series[position] for position in choice.positions]
    check_together(choice, ((one.length, one.timing.rate, one.timing.start) for one in chosen))
    check_size(chosen[0].length * len(chosen), request.limit)
    return Block(choice, [one.load() for one in chosen], chosen[0].timing)


def read_arrays(
    arrays: Iterable[tuple[str, NDArray[Any]]],
    request: Request,
    units: Mapping[str, str] = {},
    clocks: Mapping[str, Timing] = {},
) -> Block:
    """Named arrays, each a series or a table of series. Dots in a name tell its structure.

    `clocks` has the timing of each array for which the format states one, along its first axis.
    """
    rates, named, refused = {}, [], []
    for name, array in _fields(arrays):
        array = array.squeeze()
        if array.dtype.kind not in "fiubM" or array.ndim > 2:
            refused.append(f"{array.dtype.name} values in the shape {array.shape}")
        elif array.ndim == 0 and RATE_NAME.fullmatch(name.rpartition(".")[2]):
            rates[name] = float(array)
        elif array.ndim == 1:
            named.append((name, array))
        elif array.ndim == 2 and array.size:
            # Time runs along the longer side.
            lying = array.shape[0] < array.shape[1] and name not in clocks
            side, lanes = ("row", array) if lying else ("column", array.T)
            named += [(name and f"{name} {side} {i}", lane) for i, lane in enumerate(lanes, 1)]
        if len(named) > MAX_CHANNELS:
            raise UnreadableFile(f"The file holds more than {MAX_CHANNELS:,} signals.")
    if refused and not named:
        raise UnreadableFile(
            f"The file holds {refused[0]}. Save a vector or a matrix of real numbers."
        )
    channels = with_roles(
        [
            Channel(
                name, Role.CLOCK if values.dtype.kind == "M" else Role.SIGNAL, _aliases(name, units)
            )
            for name, values in named
        ],
        [None if _variable(name) in clocks else runs_of(values) for name, values in named],
    )
    found = {  # by structure and length
        (_structure(channel.name), len(values)): timing
        for channel, (_, values) in reversed(list(zip(channels, named, strict=True)))
        if channel.role is Role.CLOCK and (timing := _timing(channel, values, request))
    }
    series = []
    for channel, (name, values) in zip(channels, named, strict=True):
        fitting = [timing for (_, length), timing in found.items() if length == len(values)]
        timing = found.get((_structure(name), len(values)), fitting[0] if fitting else Timing())
        timing = replace(timing, rate=_rate_of(name, rates) or timing.rate)
        timing = clocks.get(_variable(name), timing)
        channel = replace(channel, unit=units.get(_variable(name)))
        series.append(Series(channel, len(values), values.view, timing))
    return gather(series, request)


def _timing(clock: Channel, values: NDArray[Any], request: Request) -> Timing | None:
    if values.dtype.kind == "M":
        times = Times((values - np.datetime64(0, "s")) / np.timedelta64(1, "s"), dated=True)
    else:
        times = numeric_times(clock, values.astype(np.float64), None)
    return read_timing(located(times, request.zone)) if times.scale == "seconds" else None


def _aliases(name: str, units: Mapping[str, str]) -> tuple[str, ...]:
    """The name without its structures, and the unit, which tells a time's scale."""
    return (name.rpartition(".")[2], units.get(name, ""))


def _variable(name: str) -> str:
    return re.sub(r" (row|column) \d+$", "", name)


def _structure(name: str) -> str:
    return name.rpartition(".")[0]


def _rate_of(signal: str, rates: dict[str, float]) -> float | None:
    """The rate on the signal or in its structure, or else the one that the whole file agrees on."""
    # Beside a sample rate, a plain "rate" is something else, such as a shaft's.
    rates = {name: r for name, r in rates.items() if name.split(".")[-1].lower() != "rate"} or rates
    for owner in (_variable(signal), _structure(signal), None):
        if found := {r for name, r in rates.items() if owner in (_structure(name), None)}:
            return found.pop() if len(found) == 1 else None
    return None


def _fields(arrays: Iterable[tuple[str, NDArray[Any]]]) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, array in arrays:
        for part in array.dtype.names or ():
            yield f"{name}.{part}".lstrip("."), array[part]
        if not array.dtype.names:
            yield name, array
