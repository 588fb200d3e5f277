"""Whether a channel responds linearly to its inputs, in an open loop or a closed one."""

import threading

import numpy as np

from phasewatch.nature.joint.lags import Lags
from phasewatch.nature.joint.neighbours import Dependence, dependence
from phasewatch.nature.options import AnalysisOptions

# Of the response's deviation. It buries rounding, which is all that a noise-free plant leaves.
NOISE_FLOOR = 0.01
NEGLIGIBLE = 0.002
LOOP_ORDER = 10  # more lags could copy a sticking valve's whole cycle from the half before
ROWS_A_LAG = 150  # but a long window would show what too few lags leave of a slow disturbance
SPAN = 6  # samples over which a difference is taken
LEAST_INTEGRAL = 0.001  # of the proportional gain, for each sample
CONTROL_LAW = 0.5  # a controller's law leaves at most this share of its output's typical step


def response_test(
    lags: Lags, options: AnalysisOptions, cancel: threading.Event | None
) -> tuple[Dependence, list[str]]:
    """The first channel is the response. Returns the result, and notes on what was assumed."""
    generator = np.random.default_rng(options.seed)
    names = lags.names
    inputs = range(1, len(names))
    fed_back = [u for u in inputs if _is_controller(lags, u)]
    # A controller's present output gives away the very sample that is to be predicted.
    present = [lags.at((u, 0)) for u in inputs if u not in fed_back]
    lags.rows[:, 0] += NOISE_FLOOR * generator.standard_normal(len(lags.rows))
    half, whole = (lags.memory + 1) // 2, lags.memory
    places = [[(0, 1), (0, 2)], [(0, 1), (0, 1 + whole)]]
    for u in inputs:
        first = int(u in fed_back)
        places += [[(u, lag), (u, lag + 1)] for lag in (first, 2, 4)]
        places += [[(u, 1), (u, 1 + lag)] for lag in (half, 2 * whole)]
        places += [[(u, 1), (0, 1)], [(u, 1), (0, 1), (0, 1 + half)]]
    order = max(LOOP_ORDER, len(lags.rows) // ROWS_A_LAG) if fed_back else lags.order
    found = dependence(
        lags.at((0, 0)),
        np.column_stack([lags.past(order), *present]),
        (lags.at(*view) for view in places),
        NEGLIGIBLE,
        options.surrogates,
        generator,
        cancel,
    )
    return found, [
        f"Took {names[u]} for the output of a controller of {names[0]}." for u in fed_back
    ]


def _is_controller(lags: Lags, u: int) -> bool:
    """Whether a PI or PID law makes this input from the response, with no delay.

    A plant that passes its input straight through obeys much the same law, but has no integral
    term of the proportional one's sign. Differences make a change of set point a few outliers.
    """
    later, earlier = (
        lags.at((u, k), (u, k + 1), (0, k), (0, k + 1), (0, k + 2)) for k in (0, SPAN)
    )
    now, before, *response = (later - earlier).T
    steps = now - before
    terms = np.column_stack([response[0], response[0] - response[1], response[1] - response[2]])
    kept = np.ones(len(steps), bool)
    for _ in range(4):
        weights = np.linalg.lstsq(terms[kept], steps[kept])[0]
        errors = np.abs(steps - terms @ weights)
        kept = errors <= np.quantile(errors, 0.8)
    integral, proportional = weights[0], weights[1] + weights[2]
    obeyed = np.median(errors) <= CONTROL_LAW * np.abs(steps).mean()
    return bool(obeyed and integral * proportional > LEAST_INTEGRAL * proportional**2)
