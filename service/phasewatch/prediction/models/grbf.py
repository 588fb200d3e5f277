"""The gradient RBF network, running online.

The paper trains once, offline. Here a live network predicts and its output weights follow the
signal by recursive least squares, while its successor is prepared a little at each sample:

1. Draft: keep the live nodes, and centre the other candidates on past inputs, favouring those that
   were predicted badly.
2. Scan: sum the candidates over the last 2,048 samples, faster than new ones arrive.
3. Select by orthogonal least squares, a few terms a sample, and take over.

The schedule depends only on the samples, so the result does not depend on timing or framing.
"""

import math

import numpy as np

from phasewatch.prediction.history import BLOCK, FRAME_BLOCKS, past
from phasewatch.prediction.kernels import regression
from phasewatch.prediction.kernels.arithmetic import padded, uniform
from phasewatch.prediction.kernels.compiling import COUNT, REAL, Record, kernel, overlay, words
from phasewatch.prediction.models import nodes, ols
from phasewatch.prediction.models.contract import Blueprint, Lesson
from phasewatch.signals.samples import Floats

MODEL = 4
SETTINGS = {"terms": COUNT, "dimension": COUNT, "order": COUNT}

_WINDOW = 2048
_RING = _WINDOW + 64
_FIRST_WINDOW = 16
_SHORT_WINDOW = 96
_TAINTED = 3  # rows after a value that was imputed or may be stuck
_FORGETTING = 0.9997
_LOSS_MEMORY = 200.0
_DRAFT, _SCAN, _SELECT = range(3)

_STATE = np.dtype(
    [
        ("selection", ols.SELECTION),
        ("live", nodes.NODES),
        ("draft", nodes.NODES),
        ("choice", ols.CHOICE),
        ("differences", REAL, nodes.DIFFERENCES),
        ("weights", "<f4", _RING),  # of each past row, by the clock; negative if it is tainted
        ("errors", "<f4", _RING),  # of each past row, against the typical error
        ("variances", REAL, nodes.MOST_ORDER + 1),
        ("prediction", REAL),
        ("shifted", REAL),
        ("typical", REAL),  # a running squared error that outliers barely move
        ("settled", REAL),  # what it was when the live network took over
        ("tainted", REAL),  # the recent share of tainted rows
        ("doubt", REAL),  # a fading count of the times that the live fit was found stale
        ("emphasis", REAL),  # the weight of the row being scanned, which grows as rows get newer
        ("rows", REAL),  # scanned so far
        ("window", COUNT),  # past rows that are fit to use
        ("tainted_until", COUNT),  # by the clock
        ("behind", COUNT),  # rows still to scan
        ("phase", COUNT),
    ]
)
_FITS = words(_STATE)


def blueprint(terms: int, dimension: int, order: int) -> Blueprint:
    """A network of at most `terms` terms, with nodes of up to that dimension and order."""
    limits = {"window": _WINDOW, "behind": _RING - 1, "phase": _SELECT}
    for choice in ("choice", "selection.choice"):
        limits |= {f"{choice}.size": terms, f"{choice}.terms": nodes.TERMS - 1}
    settings = {"terms": terms, "dimension": dimension, "order": order}
    return Blueprint(MODEL, settings, _STATE, 2 * regression.fit_size(padded(terms)), limits)


@kernel
def step(plan: Record, memory: Floats, history: Record, lesson: Lesson) -> float:
    """Learn the newest value, do a share of the next selection, and predict."""
    state, n = overlay(memory, _STATE), padded(plan.terms)
    size = regression.fit_size(n)
    fit, successor = memory[_FITS : _FITS + size], memory[_FITS + size : _FITS + 2 * size]
    values = past(history)
    if history.shifted != state.shifted:
        nodes.translate(plan, state.live, history.shifted - state.shifted)
        nodes.translate(plan, state.draft, history.shifted - state.shifted)
        state.shifted = history.shifted

    weight = _weigh(state, history, lesson)
    stale = False
    if weight > 0 and state.choice.size:
        change = (values[0] - values[1]) * state.live.scale
        regression.learn(fit, n, change, 1 / weight, _FORGETTING, 0.0, 1e30)
        error = (values[0] - state.prediction) * math.sqrt(weight / state.typical)
        stale = regression.forget_if_stale(fit, n, error, weight)
    _drop_a_misleading_past(state, history, stale)

    if state.phase == _DRAFT:
        if state.window >= _FIRST_WINDOW:
            _draft(plan, state, history)
    elif state.phase == _SCAN:
        state.behind = min(state.behind + 1, _RING - 1)
        if state.window < _WINDOW // 4 or history.clock % 3 == 0:
            _scan(plan, state, history)
            if state.phase == _SELECT:
                successor[:] = 0.0
                regression.begin(successor, n, 0.0)
    elif _select(plan, state, successor, n):
        _take_over(state, fit, successor, n, lesson.noise)

    state.prediction = values[0]
    if state.choice.size:
        row = state.selection.rows[:]
        nodes.embed(values, state.differences)
        nodes.evaluate(plan, state.live, state.differences, 1.0, row)
        for i in range(state.choice.size):
            fit[i] = row[state.choice.terms[i]]
        regression.project(fit, n)
        state.prediction += regression.blend(fit, n, _LOSS_MEMORY) / state.live.scale
    return float(state.prediction)


@kernel
def _weigh(state: Record, history: Record, lesson: Lesson) -> float:
    """Record the newest row. Beyond 100 times the typical error, it counts less and less."""
    values = past(history)
    weight = relative = 0.0
    if lesson.learn and state.window:
        square = (values[0] - state.prediction) ** 2 + (1e-15 * history.deviation) ** 2
        if state.window < _FIRST_WINDOW or state.typical <= 0:
            state.typical = max(state.typical, square)
        if lesson.noise > history.deviation**2:  # ignoring outliers has lost to the mean
            state.typical = max(state.typical, 0.1 * lesson.noise)
        relative = square / state.typical
        weight = min(1.0, 1e4 / relative) ** 2
        state.typical = min(state.typical * (0.99 + 0.01 * min(relative, 20.0)), 4 * lesson.noise)
    tainted = history.clock <= state.tainted_until
    state.tainted += 0.01 * (tainted - state.tainted)
    state.weights[history.clock % _RING] = -weight if tainted else weight
    state.errors[history.clock % _RING] = math.sqrt(min(relative, 1e4)) * weight
    if state.window and (not lesson.learn or values[0] == values[1] == values[2]):
        state.tainted_until = history.clock + _TAINTED
    state.window = min(state.window + 1, _WINDOW)
    return weight


@kernel
def _row_weight(state: Record, clock: int) -> float:
    """Tainted rows blur the dynamics, so a selection uses them only while they are common."""
    weight = float(state.weights[clock % _RING])
    return abs(weight) if state.tainted > 0.1 else max(weight, 0.0)


@kernel
def _drop_a_misleading_past(state: Record, history: Record, stale: bool) -> None:
    """Abandon the selection under way, and shorten the window, if the signal has changed."""
    state.doubt = 0.997 * state.doubt + stale
    # A drift makes the fit stale too, but leaves it far better than the last value.
    new_regime = stale and state.doubt > 1.4 and state.typical > 1e-3 * state.variances[1]
    # A fit that was all but exact shows a far smaller change, by errors that stay 100 times larger.
    broken = 0 < 1e4 * state.settled < min(state.typical, 1e-2 * state.variances[1])
    quieter = history.deviation * state.draft.scale < 0.2
    if broken:
        state.window, state.phase = min(state.window, _SHORT_WINDOW // 2), _DRAFT
        state.settled = 0.0
    elif new_regime and state.window > _SHORT_WINDOW:
        state.window, state.phase = _SHORT_WINDOW, _DRAFT
    elif quieter and state.window > FRAME_BLOCKS * BLOCK:
        state.window, state.phase = (FRAME_BLOCKS - 2) * BLOCK, _DRAFT
    elif abs(history.mean - state.draft.level) * state.draft.scale > 20:
        state.phase = _DRAFT


@kernel
def _measure(state: Record, history: Record) -> float:
    """Find the variance of each order of differences, and return the sum of the rows' errors."""
    values, differences, variances = past(history), state.differences, state.variances
    for order in range(nodes.MOST_ORDER + 1):
        variances[order] = 0.0
    errors = weights = 1e-30
    for age in range(state.window):
        errors += state.errors[(history.clock - age) % _RING]
        weight = _row_weight(state, history.clock - age)
        weights += weight
        nodes.embed(values[age:], differences)
        differences[0, 0] -= history.mean
        for order in range(nodes.MOST_ORDER + 1):
            variances[order] += weight * differences[order, 0] ** 2
    for order in range(nodes.MOST_ORDER + 1):
        variances[order] = variances[order] / weights + (1e-9 * history.deviation) ** 2
    return errors


@kernel
def _draft(plan: Record, state: Record, history: Record) -> None:
    """Place the candidates. Row `age` has the target values[age] and the input values[age + 1:]."""
    values, differences, window = past(history), state.differences, state.window
    state.draft.level, state.draft.scale = history.mean, 1 / history.deviation
    errors = _measure(state, history)

    taken = state.selection.floors
    taken[:] = 0.0
    for i in range(state.choice.size):
        taken[state.choice.terms[i]] = 1.0
    # Evenly spaced quantiles of the errors, dealt to the candidates in a scattered order.
    count = nodes.TERMS - nodes.FIRST_NODE
    key = history.clock * 2 * nodes.TERMS
    age, passed = 0, 0.0
    for i in range(count):
        while age < window - 1 and passed < errors * (i + uniform(key + i)) / count:
            age += 1
            passed += state.errors[(history.clock - age) % _RING]
        term = nodes.FIRST_NODE + (i * 89 + history.clock) % count
        if not taken[term]:
            nodes.embed(values[age + 1 :], differences)
            change, variances = values[age] - values[age + 1], state.variances[:]
            nodes.place(plan, state.draft, term, differences, change, variances, key + count + i)

    state.selection.gram[:] = 0.0
    state.selection.choice.size = 0
    state.phase, state.behind, state.emphasis, state.rows = _SCAN, window, 1.0, 0.0


@kernel
def _scan(plan: Record, state: Record, history: Record) -> None:
    values, draft = past(history), state.draft
    for slot in range(ols.BATCH):
        row = state.selection.rows[slot * nodes.TERMS :]
        weight = 0.0
        if state.behind:
            state.behind -= 1
            state.emphasis /= _FORGETTING
            weight = _row_weight(state, history.clock - state.behind)
        state.rows += weight
        root, age = math.sqrt(weight * state.emphasis), state.behind
        nodes.embed(values[age + 1 :], state.differences)
        nodes.evaluate(plan, draft, state.differences, root, row)
        row[nodes.TARGET] = (values[age] - values[age + 1]) * draft.scale * root
    ols.accumulate(state.selection)
    if state.behind == 0:
        ols.regularise(state.selection, 1e-3 * state.typical * draft.scale**2)
        state.phase = _SELECT


@kernel
def _select(plan: Record, state: Record, successor: Floats, n: int) -> bool:
    """Choose a few more terms, and say whether the selection is over (by Akaike's criterion)."""
    for _ in range(3):
        size = state.selection.choice.size
        if size >= plan.terms or size >= state.rows / 3:
            return True
        if not ols.choose(state.selection, successor, n, 2 / state.rows):
            return True
    return False


@kernel
def _take_over(state: Record, fit: Floats, successor: Floats, n: int, noise: float) -> None:
    """Make the selected network the live one. The nested sizes keep their relative losses."""
    least = math.inf
    for i in range(n):
        least = min(least, fit[regression.LOSS * n + i])
    for i in range(n):
        successor[regression.VARIANCE * n + i] *= state.emphasis
        relative = min(fit[regression.LOSS * n + i] / (least + 1e-60), 100.0)
        successor[regression.LOSS * n + i] = relative * _LOSS_MEMORY * noise * state.draft.scale**2
    for i in range(fit.size):
        fit[i] = successor[i]
    state.live, state.choice = state.draft, state.selection.choice
    state.phase, state.settled = _DRAFT, state.typical
