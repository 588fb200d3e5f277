"""The paper's test: a window's DVV curve against those of its iAAFT surrogates."""

import threading

import numpy as np

from phasewatch.nature.conditioning.distortion import peakedness
from phasewatch.nature.curve import MIN_SET, determinism, distances, variances
from phasewatch.nature.options import MIN_WINDOW, AnalysisOptions, CurveOptions, SurrogateOptions
from phasewatch.nature.results import ComparedCurve, Embedding, Figures, verdict_at
from phasewatch.nature.surrogates.fourier import Singles, batches
from phasewatch.nature.surrogates.iterated import iaaft
from phasewatch.nature.window import Inconclusive, Outcome, check, standardise
from phasewatch.signals.samples import Floats

REFERENCES = 200
MAX_PAIRS = 5 * 10**9


def textbook_test(
    samples: Floats, options: AnalysisOptions, cancel: threading.Event | None, start: int = 0
) -> Outcome:
    """Rank the RMS gap between the window's curve and the mean curve among the surrogates' gaps."""
    view = options.curve(dimension=2, delay=1, references=REFERENCES)
    for channel in np.atleast_2d(samples.T):
        check(channel, max(MIN_WINDOW, view.dimension * view.delay + 2 * MIN_SET))
    notes = ["Textbook test, without conditioning: it calls many linear signals nonlinear."]
    if missing := np.isnan(samples).sum():
        notes.append(f"Missing samples ({missing:,}): filled by straight lines.")
    series = filled(samples)
    table = curve_table(series, view, view.delay, options, cancel)
    shared = table[:, ~np.isnan(table).any(axis=0)]
    if not shared.size:
        raise Inconclusive(f"no radius within the span gives sets of {MIN_SET} delay vectors")
    # The window is part of the mean too, so that under the null no row is special.
    gaps = np.sqrt(np.square(shared - shared.mean(axis=0)).mean(axis=1))
    p_value = float(np.mean(gaps >= gaps[0]))
    verdict = verdict_at(p_value)
    relation = "departs from" if verdict == "nonlinear" else "is like"
    figures = Figures(
        verdict=verdict,
        p_value=p_value,
        nonlinearity=min(gaps[0], 1),
        chance=min(np.sqrt(np.square(gaps[1:]).mean()), 1),
        determinism=determinism(table[0]),
        peakedness=peakedness(series[0].astype(np.float64)),
    )
    return Outcome(
        figures,
        f"its DVV curve {relation} those of its linear surrogates",
        Embedding(dimension=view.dimension, delay=view.delay, horizon=view.delay),
        notes,
        conditioned=list(series.astype(np.float64)),
        curve=compared(table, view),
    )


def filled(samples: Floats) -> Singles:
    """Standardised channels by samples, from rows, with straight lines through the gaps."""
    places, lines = np.arange(len(samples)), []
    for channel in map(standardise, np.atleast_2d(samples.T)):
        known = ~np.isnan(channel)
        lines.append(
            channel
            if known.all()
            else standardise(np.interp(places, places[known], channel[known]))
        )
    return np.array(lines)


def curve_table(
    series: Singles,
    view: CurveOptions,
    horizon: int,
    options: SurrogateOptions,
    cancel: threading.Event | None,
) -> Floats:
    """The curve of a standardised series, then that of each surrogate."""
    pairs = series.size * min(view.references or series.size, series.size) * options.surrogates
    if pairs > MAX_PAIRS:
        raise ValueError(
            f"samples × references × surrogates is at most {MAX_PAIRS:,}, not {pairs:,}"
        )
    generator = np.random.default_rng(options.seed)
    rows = [variances(series, view, horizon)]
    for count in batches(options.surrogates, series.size, cancel):
        rows += [variances(copy, view, horizon) for copy in iaaft(series, count, generator)]
    return np.array(rows)


def compared(table: Floats, view: CurveOptions) -> ComparedCurve:
    """Sum up a `curve_table` for plotting."""
    return ComparedCurve(
        distance=distances(view),
        variance=table[0],
        surrogate_mean=table[1:].mean(axis=0),
        surrogate_std=table[1:].std(axis=0, ddof=1),
    )
