"""Forecasts many steps of one channel: experts are tried from earlier moments, then mixed.

Horizons are worked in bands, each whole, so that a short forecast is the start of a longer one.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from phasewatch.forecasting import fitting
from phasewatch.forecasting.decomposition import running_size
from phasewatch.forecasting.experts import analogues, levels, spectral, weekdays
from phasewatch.forecasting.feedback import corridor, trust
from phasewatch.forecasting.fitting import stack
from phasewatch.forecasting.series import Guess, Series, Trials, spread_origins
from phasewatch.kernels.compiling import Counts, Floats

EXPERTS = (spectral, analogues, weekdays)
"""Those besides `levels`, against which they are judged.

Each has `guesses(series, trials, season)`, which yields any number of forecasts.
"""

BANDS = (48, 384, 3072, 24_576)  # the last horizon of each
_FIRST_KNOTS = np.array([1, 2, 3, 5, 8, 12, 16, 21, 27, 33, 40, 48])
_TRIALS = 256
_SPAN = 4000  # samples over which the origins are spread
_HALF_LIFE = 1000  # samples; a trial of this age counts half
_LEAST_TURNS, _MOST_TURNS = 19, 60  # of the shortest cycle, from which its usual range is taken
_REFINED = 0.5
_BLIND = 0.4  # how much more a forecast errs if all its recent past is the filling of a gap
_SOME_SKILL = 0.15  # with less, the models' path is often lost, and saves the interval no misses
_LEEWAY = 2.0  # expected errors
_RATES = (0.2, 0.02)  # of the running sizes of the one-step errors


class Outlook(NamedTuple):
    """In the series' units, for each horizon."""

    values: Floats
    lower: Floats
    upper: Floats
    floor: Floats  # the one-step models' own forecast counts until it leaves these bounds
    ceiling: Floats
    trust: Floats  # the share that it should have
    leeway: Floats  # and how far it may pull the values besides


def outlook(series: Series, steps: int, coverage: float) -> Outlook:
    """The `steps` that follow the series' gap."""
    first, last = series.gap + 1, series.gap + steps
    parts = []
    seen = np.append(np.flatnonzero(~np.isnan(series.samples[:-1])), len(series) - 1)
    for trials in _bands(seen, first, last):
        wanted = (trials.horizons >= first) & (trials.horizons <= last)
        parts.append(_mix(series, trials, coverage)[:, wanted])
    return Outlook(*np.hstack(parts))


def _bands(seen: Counts, first: int, last: int) -> Iterator[Trials]:
    """Up to a quarter of the samples `seen`, every horizon is tried. Beyond, trials fall short."""
    length = len(seen)
    tried = max(length // 4, 1)
    edges = sorted({0, min(tried, BANDS[-1]), *BANDS, max(last, BANDS[-1])})
    for start, stop in pairwise(edges):
        if first <= stop and start < last:
            top = min(stop, tried if stop <= tried else length * 2 // 5)
            knots = _FIRST_KNOTS if top <= BANDS[0] else np.geomspace(top / 8, top, 12)
            if 0 < start < BANDS[1] and top > BANDS[0]:  # the models' lead is known at one step
                knots = np.concatenate([_FIRST_KNOTS[::2], knots[knots > _FIRST_KNOTS[-2]]])
            whole = np.array(sorted({min(max(round(knot), 1), top) for knot in knots.tolist()}))
            span = min(_SPAN + 2 * top, max(length * 3 // 4, min(2 * top, length - 1)))
            yield Trials(
                seen[spread_origins(length, span, _TRIALS)], whole, np.arange(start + 1, stop + 1)
            )


def _mix(series: Series, trials: Trials, coverage: float) -> Floats:
    knots, horizons = trials.knots, trials.horizons
    season, spikes = series.seasons(trials)
    plain = list(levels.guesses(series, trials, season))
    guesses = plain + [
        guess for expert in EXPERTS for guess in expert.guesses(series, trials, season)
    ]
    tried, ahead = np.array([g.tried for g in guesses]), np.array([g.ahead for g in guesses])
    # Trials seldom meet a spike, so they cannot show that only the cycles know of it.
    for guessed, spike in ((tried, spikes.tried != 0), (ahead, spikes.ahead != 0)):
        guessed[:, spike] = guessed[levels.STEADY, spike]
    outcomes, known = series.outcomes(trials)
    errors = (outcomes - tried) * known
    weights = stack(errors, 1 / (1 + (len(series) - trials.origins) / (_HALF_LIFE + knots[-1])))
    misses = np.einsum("ek,etk->tk", weights, errors)
    shares = _between(weights, knots, horizons)
    values = ahead[0] + np.einsum("eh,eh->h", shares, ahead - ahead[0])
    losses = np.einsum("etk,etk->ek", errors[: len(plain)], errors[: len(plain)]).min(axis=0)
    skill = np.maximum(1 - (misses * misses).sum(axis=0) / (losses + 1e-30), 0) * (losses > 0)
    refinement = _refinement(guesses, shares, values, np.interp(horizons, knots, skill))
    refinement *= spikes.ahead == 0
    trusted = trust(series, trials, misses, known)
    shown = np.interp(horizons, knots, trusted, right=0.0) * (spikes.ahead == 0)
    if known.sum(axis=0).max() < fitting.LEAST_TRIALS:
        unknown = np.full((4, len(horizons)), np.nan)
        return np.array([values + refinement, *unknown, shown, 0 * shown])

    mixed = np.einsum("ek,etk->tk", weights, tried)
    disagreement = Guess(
        np.einsum("ek,etk->tk", weights, np.abs(tried - mixed)),
        np.einsum("eh,eh->h", shares, np.abs(ahead - values)),
    )
    past, present = _cues(series, trials, guesses, disagreement)
    factors, constant = fitting.expected_sizes(misses, known, past)
    sizes = np.einsum("ck,ctk->tk", factors, past) + constant
    limits = fitting.quantiles(
        misses / sizes, known, coverage, trusted * (skill > _SOME_SKILL), 0.8
    )
    size = np.einsum("ch,ch->h", _between(factors, knots, horizons), present)
    size += np.interp(horizons, knots, constant)
    leeway = _LEEWAY * size * (horizons <= BANDS[0]) * (spikes.ahead == 0)
    size *= _growth(np.abs(misses).sum(axis=0) / np.maximum(known.sum(axis=0), 1), knots, horizons)
    size *= 1 + _BLIND * series.unusually_missing(trials.origins)
    # Where the models are trusted, the quantiles have already allowed for a better forecast.
    lower, upper = values + (1 - shown) * refinement + size * _between(limits, knots, horizons)
    values += refinement
    if ranges := _usual_ranges(series, trials, coverage):
        tried_bounds = mixed + sizes * limits[:, None]
        pulls = fitting.quantile_shares(tried_bounds, ranges[0], outcomes, known, coverage)
        pulls = _between(pulls, knots, horizons) * (1 - shown) * (spikes.ahead == 0)
        lower, upper = np.array([lower, upper]) * (1 - pulls) + pulls * ranges[1]
    return np.array(
        [values, lower, upper, *corridor(series, values, size, horizons), shown, leeway]
    )


def _usual_ranges(series: Series, trials: Trials, coverage: float) -> tuple[Floats, Floats] | None:
    """The quantiles of the samples at the same point of earlier turns, in the trials and now.

    Unlike errors about a forecast, they know of a ceiling such as a clear sky.
    """
    count = max(_LEAST_TURNS, round(2 / (1 - coverage)) - 1)  # the fewest that show such a tail
    if not series.periods or count > _MOST_TURNS:
        return None
    period, turns = series.periods[0], np.arange(count)
    tails = (1 - coverage) / 2, (1 + coverage) / 2

    def ranges(origins: Counts, horizons: Counts) -> Floats:
        back = np.rint((np.ceil(horizons / period)[:, None] + turns) * period).astype(np.int64)
        places = np.maximum(origins[:, None, None] + horizons[:, None] - back, 0)
        return np.quantile(series.values[places], tails, axis=-1, method="weibull")

    return ranges(trials.origins, trials.knots), ranges(trials.origins[-1:], trials.horizons)[:, 0]


def _refinement(guesses: list[Guess], shares: Floats, values: Floats, skill: Floats) -> Floats:
    """How far the refined guesses move the mix, though they have no trials of their own.

    Each takes a part of its expert's share, and more where the mix has `skill` over the levels.
    """
    change, count = np.zeros(len(values)), sum(guess.refined is not None for guess in guesses)
    for guess, share in zip(guesses, shares, strict=True):
        if guess.refined is not None:
            change += (
                share * (guess.refined - guess.ahead) + skill * (guess.refined - values) / count
            )
    return _REFINED * change


def _cues(
    series: Series, trials: Trials, guesses: list[Guess], disagreement: Guess
) -> tuple[Floats, Floats]:
    """Signs of how large an error will be, in the trials and now."""
    spreads = [guess.spreads for guess in guesses if guess.spreads]
    past, present = [disagreement.tried], [disagreement.ahead]
    if spreads:
        past.append(np.sum([tried for tried, _ in spreads], axis=0))
        present.append(np.sum([ahead for _, ahead in spreads], axis=0))
    for tried, ahead in (cue for guess in guesses for cue in guess.cues):
        past.append(tried)
        present.append(ahead)
    errors = np.full(len(series), np.nan)
    known = min(len(series), len(series.residuals))
    errors[len(series) - known :] = series.residuals[len(series.residuals) - known :]
    errors[np.isnan(series.samples)] = np.nan
    lines = [running_size(errors, rate)[trials.origins] for rate in _RATES]
    for line in [*lines, series.activity[trials.origins]]:
        past.append(np.broadcast_to(line[:, None], disagreement.tried.shape))
        present.append(np.full(len(trials.horizons), line[-1]))
    return np.array(past), np.array(present)


def _between(lines: Floats, knots: Counts, horizons: Counts) -> Floats:
    """Each line, which is known at the knots, at every horizon."""
    places = np.interp(horizons, knots, np.arange(len(knots)))
    before = places.astype(np.int64)
    after = np.minimum(before + 1, len(knots) - 1)
    return np.asarray(lines[:, before] + (places - before) * (lines[:, after] - lines[:, before]))


def _growth(errors: Floats, knots: Counts, horizons: Counts) -> Floats:
    """Beyond the last knot, errors go on growing by the power of the horizon that they had."""
    earlier = int(np.searchsorted(knots, knots[-1] / 6))
    ratio = (errors[-3:].mean() + 1e-30) / (errors[earlier] + 1e-30)
    power = np.log(ratio) / np.log(max(knots[-1] / knots[earlier], 2))
    return np.asarray(np.maximum(horizons / knots[-1], 1) ** np.clip(power, 0.05, 1))
