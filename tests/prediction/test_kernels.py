"""Each kernel against its slow twin."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from benchmarks.signals import ar, henon
from phasewatch import Predictor
from phasewatch.prediction import history, members, mixing
from phasewatch.prediction.kernels import regression
from phasewatch.prediction.models import analogue, nodes, ols, pipeline
from phasewatch.prediction.models.contract import Lesson
from tests.prediction import twins


@cache
def callable_from_python(kernel):
    return njit(kernel.py_func, error_model="numpy")


def call(kernel, *arguments):
    return callable_from_python(kernel)(*arguments)


def record(dtype, **fields):
    made = np.zeros(1, dtype)[0]
    for name, value in fields.items():
        made[name] = value
    return made


def new_fit(n, variance):
    fit = np.zeros(regression.fit_size(n))
    call(regression.begin, fit, n, variance)
    return fit


def nested_predictions(fit, n, inputs):
    fit[: len(inputs)] = inputs
    call(regression.project, fit, n)
    vectors = fit[: regression.FACTOR * n].reshape(-1, n)
    return np.cumsum(vectors[regression.COEFFICIENT] * vectors[regression.ORTHOGONAL])


def test_factored_rls_is_textbook_rls_at_every_order():
    rng, n = np.random.default_rng(0), 24
    inputs = rng.standard_normal((300, n)).cumsum(axis=1)
    targets = inputs @ rng.standard_normal(n) + rng.standard_normal(300)
    fit, predictions = new_fit(n, 5.0), []
    for x, y in zip(inputs, targets, strict=True):
        predictions.append(nested_predictions(fit, n, x))
        call(regression.learn, fit, n, y, 1.0, 0.99, 0.0, np.inf)
    for order in (1, 7, 9, 24):
        expected = twins.rls(inputs[:, :order], targets, np.full(order, 5.0), 0.99)
        assert_allclose(np.array(predictions)[:, order - 1], expected, atol=1e-8)


@pytest.mark.parametrize(("logistic", "activation"), [(True, twins.logistic), (False, np.tanh)])
@pytest.mark.parametrize("modules", [1, 4])
def test_the_pipeline_and_its_sensitivities_match_finite_differences(logistic, activation, modules):
    rng, neurons, taps = np.random.default_rng(1), 3, 4
    weights = rng.uniform(-0.7, 0.7, (neurons, taps + 1 + neurons))
    windows = np.lib.stride_tricks.sliding_window_view(henon(60), pipeline.MOST_SAMPLES)[:, ::-1]
    plan = record(members.PLAN, modules=modules, neurons=neurons, taps=taps)
    state = record(pipeline.PIPELINE)
    sensitivities = np.zeros(pipeline.sensitivities_size(modules, neurons, taps))
    for samples in windows:
        state["samples"] = samples
        call(pipeline.advance, plan, state, weights.ravel(), sensitivities, logistic)

    def outputs(change):
        return twins.pipeline(weights + change, modules, windows, activation)

    assert_allclose(state["outputs"][:modules, :neurons], outputs(0), atol=1e-12)
    sensitivities = sensitivities.reshape(modules + 1, neurons, -1)[:modules]
    for i, nudge in enumerate(1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)):
        assert_allclose(sensitivities[..., i], (outputs(nudge) - outputs(-nudge)) / 2e-6, atol=1e-7)


def test_the_papers_update_is_the_gradient_of_its_cost():
    """With a tiny learning rate the weights barely move, so the sum of the updates is checked."""
    rate, forgetting, modules = 1e-9, 0.7, 3
    predictor = Predictor(
        "prnn",
        form="paper",
        modules=modules,
        neurons=2,
        taps=2,
        learning_rate=rate,
        forgetting=forgetting,
    )
    (member,) = predictor._layout.members.values()
    own = predictor._memory[predictor._layout.plans[0]["start"] :]
    weights = own[-member.extra :][:10].reshape(2, 5)
    predictor.run(ar(9))
    start, windows = weights.copy(), [own[:5].copy()]
    for value in ar(30)[9:]:
        predictor.update(value)
        windows.append(own[:5].copy())

    def cost(change):
        outputs, total = np.zeros((modules, 2)), 0.0
        for before, after in pairwise(windows):
            outputs = twins.pipeline_step(start + change, outputs, before, twins.logistic)
            total += forgetting ** np.arange(modules) @ (after[:modules] - outputs[:, 0]) ** 2
        return total

    gradient = [(cost(h) - cost(-h)) / 2e-6 for h in 1e-6 * np.eye(10).reshape(10, 2, 5)]
    assert_allclose((weights - start).ravel() / rate, -np.array(gradient), atol=1e-5)


def test_selection_is_greedy_least_squares_and_hands_over_to_rls():
    rng, n, size = np.random.default_rng(2), 16, 10
    rows = rng.standard_normal((120, nodes.TERMS)) + rng.standard_normal((120, 1))
    rows[:, nodes.TARGET] += rows[:, [3, 77, 200, 255]] @ [3, -2, 1, 0.5]
    target, columns = rows[:, 0], rows[:, 1:]
    selection, fit = record(ols.SELECTION), new_fit(n, 0.0)
    for batch in rows[:96].reshape(-1, ols.BATCH * nodes.TERMS):
        selection["rows"] = batch
        call(ols.accumulate, selection)
    call(ols.regularise, selection, 0.0)
    for _ in range(size):
        assert call(ols.choose, selection, fit, n, 0.0)
    assert not call(ols.choose, selection, fit, n, 0.9)

    chosen = list(selection["choice"]["terms"][:size] - 1)
    assert chosen == twins.forward_selection(columns[:96], target[:96], size)
    for i in range(96, 120):
        expected = columns[i, chosen] @ twins.least_squares(columns[:i, chosen], target[:i])
        assert nested_predictions(fit, n, columns[i, chosen])[-1] == pytest.approx(expected)
        call(regression.learn, fit, n, target[i], 1.0, 1.0, 0.0, np.inf)


def test_nodes_are_gaussians_of_the_differences():
    plan, network = record(members.PLAN, dimension=8, order=3), record(nodes.NODES, scale=1)
    then, now = ar(100, seed=1), ar(100, seed=2)
    differences, row = np.zeros(nodes.DIFFERENCES), np.zeros(nodes.TERMS)
    call(nodes.embed, then[::-1].copy(), differences)
    for term in range(nodes.FIRST_NODE, nodes.TERMS):
        call(nodes.place, plan, network, term, differences, 0.7, np.full(4, 20.0), term)
    call(nodes.embed, now[::-1].copy(), differences)
    call(nodes.evaluate, plan, network, differences, 1.0, row)

    assert_allclose(row[1 : nodes.FIRST_NODE], [1, now[-1], *np.diff(now)[:-22:-1]])
    for family, responses in enumerate(row[nodes.FIRST_NODE :].reshape(-1, 8)):
        order, dimension = call(nodes.shape, plan, family)
        expected = twins.node(now, then, order, dimension, network["sharpness"][family])
        if nodes._FAMILIES[family, 3]:
            change = now - then
            expected *= 0.7 + np.diff(change)[-1] + (order == 3) * np.diff(change, 2)[-1]
        assert_allclose(responses, expected, atol=1e-6)


def test_analogues_are_the_nearest_past_moments():
    blueprint = analogue.blueprint(512, neighbours=4, order=1, forgetting=0.5, alone=True)
    plan, past = record(members.PLAN, **blueprint.settings), record(history.HISTORY)
    memory, signal = np.zeros(32 + blueprint.extra), henon(400)
    signal[:50] += 10 * np.arange(-50, 0)  # no analogue where the twin cannot look
    for clock, value in enumerate(signal, 1):
        past["clock"] = clock
        call(history.push, past["values"], clock, value)
        prediction = call(analogue.step, plan, memory, past, Lesson(True, 1.0, 0.0))
        if clock > 380:
            expected = value + twins.analogue_step(signal[:clock], 4, 0.5)
            assert prediction == pytest.approx(expected, abs=1e-6)


def test_stacking_finds_the_best_convex_weights():
    rng = np.random.default_rng(3)
    errors = rng.standard_normal((1500, 4)) @ [
        [1, 1, 0, 3],
        [0, 1, -1, 0],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
    ]
    mixer = record(mixing.MIXER)
    call(mixing.begin_mixing, mixer, 4)
    for predictions in errors:
        call(mixing.reweigh, mixer, predictions, 0.0, 1.0)
    ages = np.sqrt(0.999 ** np.arange(1500))[::-1, None]
    assert_allclose(mixer["stacked"][:4], twins.best_convex_weights(errors * ages), atol=0.01)


def test_the_history_has_the_statistics_of_its_last_blocks():
    past, signal = record(history.HISTORY), 1e6 + ar(3200)
    for value in signal:
        call(history.observe, past, value)
    last = signal[-1024:]
    found = [past[name] for name in ("mean", "deviation", "low", "high")]
    assert_allclose(found, [last.mean(), last.std(), last.min(), last.max()], rtol=1e-8)
