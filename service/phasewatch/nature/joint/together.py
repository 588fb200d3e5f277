"""Whether several channels together, or a complex signal's two parts, are a linear process."""

import threading
from itertools import combinations

import numpy as np

from phasewatch.nature.conditioning.distortion import find_straightener
from phasewatch.nature.joint.lags import Lags
from phasewatch.nature.joint.neighbours import Dependence, dependence
from phasewatch.nature.options import AnalysisOptions, Step
from phasewatch.nature.window import standardise

NOISE = 0.1  # of each channel's deviation: it buries what filters and rounding leave
NEGLIGIBLE = 0.002


def condition(lags: Lags, options: AnalysisOptions) -> tuple[list[Step], list[str]]:
    """Undo each sensor's curve and add a little noise, as for one channel. Says what it did."""
    steps: list[Step] = []
    notes = []
    generator = np.random.default_rng(options.seed)
    for name, samples in zip(lags.names, lags.rows.T, strict=True):
        known = ~np.isnan(samples)
        if _allowed("distortion", options):
            untied = samples[known] + 1e-6 * generator.standard_normal(known.sum())
            if straighten := find_straightener(untied):
                samples[known] = standardise(straighten(untied))
                steps = ["distortion"]
                notes.append(f"Undid a static distortion of the values of {name}.")
    if _allowed("noise", options):
        lags.rows += NOISE * generator.standard_normal(lags.rows.shape)
        steps.append("noise")
        notes.append(f"Added white noise at {NOISE:.0%} of each channel's deviation.")
    return steps, notes


def together_test(
    lags: Lags, options: AnalysisOptions, cancel: threading.Event | None
) -> Dependence:
    """Each channel's errors, against the past of each channel and of each pair."""
    channels = range(len(lags.names))
    delays = [options.delay or 1] if options.delay or options.dimension else [1, lags.memory]
    depth = range(options.dimension or 2)
    places = [[(c, 1 + k * delay) for k in depth] for c in channels for delay in delays]
    for pair in combinations(channels, 2):
        places.append([(c, 1) for c in pair])
        places.append([(c, 1 + k * delays[-1]) for c in pair for k in depth])
    return dependence(
        lags.at(*((c, 0) for c in channels)),
        lags.past(lags.order),
        (lags.at(*view) for view in places),
        NEGLIGIBLE,
        options.surrogates,
        np.random.default_rng([options.seed, 1]),
        cancel,
    )


def _allowed(step: Step, options: AnalysisOptions) -> bool:
    pinned = options.conditioning is None or step in options.conditioning
    return pinned and step not in (options.skip or ())
