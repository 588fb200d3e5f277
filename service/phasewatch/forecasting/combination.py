"""Forecasts many steps of one channel: experts are tried from earlier moments, then mixed.

Horizons are worked in bands, each whole, so that a short forecast is the start of a longer one.
"""

from collections.abc import Iterator
from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np

from phasewatch.forecasting import analogues, experts, fitting
from phasewatch.forecasting.decomposition import running_size
from phasewatch.forecasting.fitting import between, corridor, stack, trust
from phasewatch.forecasting.series import Guess, Series, Trials, spread_origins
from phasewatch.kernels.compiling import Counts, Floats

EXPERTS = (experts.spectral, analogues.analogues, experts.weekdays)
"""Those besides `levels`, against which they are judged. Each yields any number of guesses."""

BANDS = (48, 384, 3072, 24_576)  # the last horizon of each
_FIRST_KNOTS = np.array([1, 2, 3, 5, 8, 12, 16, 21, 27, 33, 40, 48])
_TRIALS = 256
_SPAN = 4000  # samples over which the origins are spread
_HALF_LIFE = 1000  # samples; a trial of this age counts half
_DAYS = 19  # from which the usual range is taken
_EDGE = 0.002  # the share of samples beyond a floor or a ceiling
_DISSENT = 0.5  # of the usual distance from the mix, at which a guess counts half
_OPTIMISM = 2.0  # over the root of their count: the misses that trials escape by being fitted
_REFINED = 0.5
_BLIND = 0.4  # how much more a forecast errs if all its recent past is the filling of a gap
_SOME_SKILL = 0.15  # with less, the models' path is often lost, and saves the interval no misses
_LEEWAY = 1.2  # times as far as outcomes reach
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
    plain = list(experts.levels(series, trials, season))
    guesses = plain + [guess for expert in EXPERTS for guess in expert(series, trials, season)]
    tried, ahead = np.array([g.tried for g in guesses]), np.array([g.ahead for g in guesses])
    # Trials seldom meet a spike, so they cannot show that only the cycles know of it.
    for guessed, spike in ((tried, spikes.tried != 0), (ahead, spikes.ahead != 0)):
        guessed[:, spike] = guessed[experts.STEADY, spike]
    outcomes, known = series.outcomes(trials)
    errors = (outcomes - tried) * known
    importance = 1 / (1 + (len(series) - trials.origins) / (_HALF_LIFE + knots[-1]))
    weights = stack(errors, importance)
    mixed, apart = _blend(weights[:, None], tried)
    misses, shares = (outcomes - mixed) * known, between(weights, knots, horizons)
    values, spread = _blend(shares, ahead)
    losses = np.einsum("etk,etk->ek", errors[: len(plain)], errors[: len(plain)]).min(axis=0)
    skill = np.maximum(1 - (misses * misses).sum(axis=0) / (losses + 1e-30), 0) * (losses > 0)
    refinement = _refinement(guesses, shares, values, np.interp(horizons, knots, skill))
    refinement *= spikes.ahead == 0
    trusted = trust(series, trials, misses, known)
    shown = np.interp(horizons, knots, trusted, right=0.0) * (spikes.ahead == 0)
    if known.sum(axis=0).max() < fitting.LEAST_TRIALS:
        unknown = np.full((4, len(horizons)), np.nan)
        return np.array([values + refinement, *unknown, shown, 0 * shown])

    cues = _cues(series, trials, guesses, Guess(mixed, values), Guess(apart, spread))
    sizes = fitting.reaches(misses, known * importance[:, None], cues, trials)
    scores = misses / np.where(misses < 0, *sizes.tried)
    wanted = 1 - (1 - coverage) * (1 - _OPTIMISM / len(misses) ** 0.5)
    limits = fitting.quantiles(scores, known, wanted, trusted * (skill > _SOME_SKILL), 0.9)
    leeway = _LEEWAY * sizes.ahead.mean(axis=0) * (horizons <= BANDS[0]) * (spikes.ahead == 0)
    growth = _growth(np.abs(misses).sum(axis=0) / np.maximum(known.sum(axis=0), 1), knots, horizons)
    size = sizes.ahead * growth * (1 + _BLIND * series.unusually_missing(trials.origins))
    # Where the models are trusted, the quantiles have already allowed for a better forecast.
    bounds = values + (1 - shown) * refinement + size * between(limits, knots, horizons)
    values += refinement
    fences = corridor(series, values, size.mean(axis=0), horizons)
    return np.array([values, *bounds, *fences, shown, leeway])


def _blend(weights: Floats, guesses: Floats) -> tuple[Floats, Floats]:
    """The guesses' mean, in which one that lies far out counts less, and their distance from it."""
    away = guesses - (weights * guesses).sum(axis=0)
    spread = (weights * np.abs(away)).sum(axis=0)
    weights = weights / (np.abs(away) + _DISSENT * spread + 1e-30)
    return guesses[0] - away[0] + (weights * away).sum(axis=0) / weights.sum(axis=0), spread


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


def _cues(series: Series, trials: Trials, guesses: list[Guess], mix: Guess, apart: Guess) -> Guess:
    """Signs of how large an error will be, in the trials and now."""
    cues = [apart, *(Guess(*cue) for guess in guesses for cue in guess.cues)]
    if spreads := [guess.spreads for guess in guesses if guess.spreads]:
        cues.append(Guess(*(np.sum(part, axis=0) for part in zip(*spreads, strict=True))))
    errors = np.full(len(series), np.nan)
    known = min(len(series), len(series.residuals))
    errors[len(series) - known :] = series.residuals[len(series.residuals) - known :]
    errors[np.isnan(series.samples)] = np.nan
    for line in [*(running_size(errors, rate) for rate in _RATES), series.activity]:
        tried = np.broadcast_to(line[trials.origins, None], mix.tried.shape)
        cues.append(Guess(tried, np.full(len(trials.horizons), line[-1])))
    # Errors are small towards a floor or a ceiling, such as no traffic or a clear sky.
    edges = [(edge, edge) for edge in np.quantile(series.values[-_SPAN:], (_EDGE, 1 - _EDGE))]
    if series.day:
        tried = _usual_range(series, trials.origins, trials.knots)
        ahead = _usual_range(series, trials.origins[-1:], trials.horizons)[:, 0]
        edges += zip(tried, ahead, strict=True)
    for side, (tried, ahead) in zip(cycle((1, -1)), edges):
        cues.append(
            Guess((side * (mix.tried - tried)).clip(0), (side * (mix.ahead - ahead)).clip(0))
        )
    return Guess(np.array([cue.tried for cue in cues]), np.array([cue.ahead for cue in cues]))


def _usual_range(series: Series, origins: Counts, horizons: Counts) -> Floats:
    """The second lowest and second highest sample at the same point of the latest days."""
    days = np.ceil(horizons / series.day)[:, None] + np.arange(_DAYS)
    places = origins[:, None, None] + horizons[:, None] - np.rint(days * series.day).astype(int)
    return np.moveaxis(np.sort(series.values[places.clip(0)])[..., [1, -2]], -1, 0)


def _growth(errors: Floats, knots: Counts, horizons: Counts) -> Floats:
    """Beyond the last knot, errors go on growing by the power of the horizon that they had."""
    earlier = int(np.searchsorted(knots, knots[-1] / 6))
    ratio = (errors[-3:].mean() + 1e-30) / (errors[earlier] + 1e-30)
    power = np.log(ratio) / np.log(max(knots[-1] / knots[earlier], 2))
    return np.asarray(np.maximum(horizons / knots[-1], 1) ** np.clip(power, 0.05, 1))
