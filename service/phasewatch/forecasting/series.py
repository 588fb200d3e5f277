"""A channel's past as the experts see it, and the trials on which they are compared."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasewatch.forecasting import archive as archives
from phasewatch.forecasting.archive import Archive
from phasewatch.forecasting.decomposition import (
    cleaned,
    level_shifts,
    profile,
    running_size,
    summed,
    turn_before,
)
from phasewatch.kernels.compiling import Counts, Floats

_TURNS = 4  # of the longest cycle that are read, if the recent samples hold fewer
_LATEST = 64  # samples on which a forecast mostly rests
_HALF_DAY = 0.95  # a cycle is half a day if two of its turns repeat with this share of its error
_GOLDEN = (5**0.5 - 1) / 2


class Guess(NamedTuple):
    """What an expert expects: from each trial's origin at each knot, and now at each horizon."""

    tried: Floats
    ahead: Floats
    spreads: tuple[Floats, Floats] | None = None
    """How far outcomes may lie from each, in any unit, if the expert can tell."""
    refined: Floats | None = None
    """A better `ahead`, by a method that costs too much for the trials."""
    cues: tuple[tuple[Floats, Floats], ...] = ()
    """Further signs of an error's size, each weighed by itself."""


class Trials(NamedTuple):
    """Forecasts from earlier moments, whose outcomes are known. An origin is a last sample."""

    origins: Counts  # rising, and ending with the present
    knots: Counts  # the horizons that are tried
    horizons: Counts  # those wanted from the present

    @property
    def targets(self) -> Counts:
        return self.origins[:, None] + self.knots


def spread_origins(length: int, span: int, count: int) -> Counts:
    """Origins in the last `span` samples, denser of late, and in step with no cycle."""
    places = (np.arange(count - 1) + np.arange(count - 1) * _GOLDEN % 1) / (count - 1)
    ages = (1 + (span - 1) * places * (0.4 + 0.6 * places)).astype(np.int64)
    return np.asarray(length - 1 - np.unique(np.append(ages, 0))[::-1])


class Series:
    """Samples up to the last that was not missing, about that sample and in units of their spread.

    `gap` missing samples have come since.
    """

    def __init__(self, archive: Archive, gap: int, periods: list[float]) -> None:
        wanted = max(archives.RECENT, int(_TURNS * max(periods, default=0)))
        samples = archives.latest(archive, wanted + gap)
        samples = _since_outage(samples[: len(samples) - gap])
        values = cleaned(samples)
        if periods and (missing := np.isnan(samples)).any() and 2 * periods[-1] < len(values):
            # A gap takes the shape of the turn before, at the level of the samples around it.
            before = turn_before(values, samples, periods[-1])
            values = np.where(missing, before + cleaned(samples - before), values)
        lift = level_shifts(values, len(values) / max(periods, default=1))
        samples, values = samples + lift, values + lift
        last = values[-1]
        self.gap, self.level = gap, float(archive["anchor"] + last)
        self.scale = float(values[-archives.RECENT :].std()) or 1.0
        self.lift: Floats = lift / self.scale
        """What was added to each sample, to take level shifts out."""
        self.values: Floats = (values - last) / self.scale
        self.samples: Floats = (samples - last) / self.scale
        """As they came, with gaps and glitches."""
        residuals = archives.ordered(archive["residuals"], int(archive["count"]))
        self.residuals: Floats = residuals[: max(0, len(residuals) - gap)] / self.scale
        """The one-step models' errors on the last of the samples."""
        self.exact = max(archives.RECENT - gap, archives.RECENT // 8)
        """How many of the last samples can judge a trial; the others are outlines."""

        self._cycles: list[tuple[float, Floats, Floats]] = []
        self.adjusted = self.values
        """The values less their cycles."""
        for period in periods:
            if 1.5 * period < len(values):
                shape, sharp, *_ = profile(self.adjusted, period)
                self._cycles.append((period, shape, sharp))
                self.adjusted = self.adjusted - shape[: len(values)]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def has_cycles(self) -> bool:
        return bool(self._cycles)

    @cached_property
    def day(self) -> float:
        """The shortest cycle, if several turns are at hand; otherwise 0.

        A load with a morning and an evening peak shows half a day, which two turns repeat better.
        """
        values, period = self.values, self._cycles[0][0] if self._cycles else 0.0
        if not 0 < period * _TURNS < min(len(self), archives.RECENT):
            return 0.0
        once, twice = (
            np.abs(values[n:] - values[:-n]).mean() for n in (round(period), round(2 * period))
        )
        return 2 * period if twice < _HALF_DAY * once else period

    @cached_property
    def sums(self) -> Floats:
        return summed(self.values)

    @cached_property
    def adjusted_sums(self) -> Floats:
        return summed(self.adjusted) if self.has_cycles else self.sums

    @cached_property
    def activity(self) -> Floats:
        """The usual size of a step at each moment, never far below that of the whole."""
        steps = np.diff(self.values, prepend=self.values[0])
        sizes = running_size(np.where(np.isnan(self.samples), np.nan, steps), 0.01)
        return sizes + (0.3 * sizes[-archives.RECENT :].mean() or 1.0)

    def unusually_missing(self, origins: Counts) -> float:
        """The share of the latest samples that is missing, beyond that before the `origins`."""
        missing = np.isnan(self.samples[np.maximum(origins[:, None] - np.arange(_LATEST), 0)])
        return max(float(missing[-1].mean() - missing.mean()), 0.0)

    def seasons(self, trials: Trials) -> tuple[Guess, Guess]:
        """The cycles' sum as it was known at each origin, and the part of it that is spikes."""
        tried = np.zeros((2, len(trials.origins), len(trials.knots)))
        ahead = np.zeros((2, len(trials.horizons)))
        for period, *shapes in self._cycles:
            knots, horizons = (_within_turn(h, period) for h in (trials.knots, trials.horizons))
            for part, shape in enumerate(shapes):
                tried[part] += shape[trials.origins[:, None] + knots]
                ahead[part] += shape[len(self) - 1 + horizons]
        return Guess(tried[0], ahead[0]), Guess(tried[1], ahead[1])

    def outcomes(self, trials: Trials) -> tuple[Floats, NDArray[np.bool_]]:
        """What came after each origin, and whether that is known."""
        targets = trials.targets
        outcomes = self.samples.take(targets, mode="clip")
        known = (targets < len(self)) & (targets >= len(self) - self.exact) & ~np.isnan(outcomes)
        known &= ~np.isnan(self.samples[trials.origins, None])
        return np.where(known, outcomes, 0.0), known


def _since_outage(samples: Floats) -> Floats:
    """What follows a gap at the start, or one so long that the experts would fit its filling."""
    (seen,) = np.nonzero(~np.isnan(samples))
    outages = np.diff(seen) > max(len(samples), archives.RECENT) // 2
    return samples[seen[1:][outages].max(initial=seen[0] if len(seen) else 0) :]


def _within_turn(horizons: Counts, period: float) -> Counts:
    """The same phases in the coming turn."""
    return np.rint((horizons - 0.5) % period + 0.5).astype(np.int64)
