"""Each kernel against its slow twin."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.signals import ar, henon
from phasewatch import Predictor
from phasewatch.kernels import regression
from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import record_at
from phasewatch.prediction import adjustment, engine, history, mixing
from phasewatch.prediction.companions import panel
from phasewatch.prediction.members import Layout, Member
from phasewatch.prediction.models import analogue, echo, last_value
from phasewatch.prediction.models.contract import WORKSPACE
from phasewatch.prediction.models.grbf import nodes
from phasewatch.prediction.models.grbf import selection as ols
from phasewatch.prediction.models.prnn import joint, pipeline
from tests.prediction import twins


@cache
def callable_from_python(kernel):
    return compiled(kernel.py_func, error_model="numpy")


def call(kernel, *arguments):
    return callable_from_python(kernel)(*arguments)


def record(dtype, **fields):
    made = np.zeros(1, dtype)[0]
    for name, value in fields.items():
        made[name] = value
    return made


def predictions_of(members, values):
    """The last member's predictions through the real loop, where the first is its lead."""
    layout = Layout({str(i): m for i, m in enumerate(members)})
    memory, workspace, rows = layout.allocate(1), np.zeros(WORKSPACE), np.empty((1, 1, 4))
    channel = record_at(memory, engine.Channel)[0]
    for value in values:
        sample = np.array([[value]])
        engine.run(layout.plans, memory, workspace, np.zeros(0), 0, sample, rows, 0, 1, False)
        yield channel["mix"]["predictions"][len(members) - 1] / channel["signal"]["unit"], channel


def own_memory(predictor):
    """The state and the arrays of a predictor's only member."""
    (part,) = predictor._ensemble.layout.members.values()
    own = predictor._ensemble.memory[0, part.words]
    return record_at(own, part.record), {name: part.array(own, name) for name in part.arrays}


def new_fit(n, variance):
    fit = np.zeros(regression.fit_size(n))
    call(regression.begin, fit, n, variance)
    return fit


def nested_predictions(fit, n, inputs):
    fit[: len(inputs)] = inputs
    call(regression.project, fit, n, n)
    vectors = fit[: regression.FACTOR * n].reshape(-1, n)
    return np.cumsum(vectors[regression.COEFFICIENT] * vectors[regression.ORTHOGONAL])


def test_factored_rls_is_textbook_rls_at_every_order():
    rng, n = np.random.default_rng(0), 24
    inputs = rng.standard_normal((300, n)).cumsum(axis=1)
    targets = inputs @ rng.standard_normal(n) + rng.standard_normal(300)
    fit, predictions = new_fit(n, 5.0), []
    for x, y in zip(inputs, targets, strict=True):
        predictions.append(nested_predictions(fit, n, x))
        call(regression.learn, fit, n, n, y, 1.0, 0.99, 0.0, np.inf)
    for order in (1, 7, 9, 24):
        expected = twins.rls(inputs[:, :order], targets, np.full(order, 5.0), 0.99)
        assert_allclose(np.array(predictions)[:, order - 1], expected, atol=1e-8)


@pytest.mark.parametrize(("logistic", "activation"), [(True, twins.logistic), (False, np.tanh)])
@pytest.mark.parametrize(("modules", "fed_back"), [(1, 3), (4, 3), (3, 2)])
def test_the_pipeline_and_its_sensitivities_match_finite_differences(
    logistic, activation, modules, fed_back
):
    rng, shape = np.random.default_rng(1), {"neurons": 3, "taps": 4, "fed_back": fed_back}
    weights = rng.uniform(-0.7, 0.7, (3, 4 + 1 + fed_back))
    windows = np.lib.stride_tricks.sliding_window_view(henon(40), 20)[:, ::-1]
    plan, state = record(joint.Plan, modules=modules, **shape), record(pipeline.Pipeline)
    row, size = pipeline.sizes({"modules": modules, **shape})
    sensitivities = np.zeros(size, np.float32)
    for samples in windows:
        state["samples"] = [samples[module:][: pipeline.MOST_TAPS] for module in range(8)]
        call(pipeline.advance, plan, state, weights.ravel(), sensitivities, np.zeros(99), logistic)

    def run_of(outputs):
        return np.append(outputs[0, :3], outputs[1:modules, :fed_back])

    def outputs(change):
        unheard = np.pad(weights + change, ((0, 0), (0, 3 - fed_back)))
        return run_of(twins.pipeline(unheard, modules, windows, activation))

    assert_allclose(run_of(state["outputs"]), outputs(0), atol=1e-12)
    sensitivities = sensitivities.reshape(-1, row)
    for i, nudge in enumerate(1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)):
        assert_allclose(sensitivities[:, i], (outputs(nudge) - outputs(-nudge)) / 2e-6, atol=1e-6)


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
    state, arrays = own_memory(predictor)
    weights, samples = arrays["weights"][:10].reshape(2, 5), state["pipeline"]["samples"]
    predictor.run(ar(9))
    start, windows = weights.copy(), [np.append(samples[:modules, 0], samples[modules - 1, 1])]
    for value in ar(30)[9:]:
        predictor.update(value)
        windows.append(np.append(samples[:modules, 0], samples[modules - 1, 1]))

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
    selection, fit = record(ols.Selection, width=nodes.TERMS), new_fit(n, 0.0)
    for batch in rows[:96].reshape(-1, ols.BATCH * nodes.TERMS):
        selection["rows"] = batch
        call(ols.accumulate, selection)
    call(ols.regularise, selection, 0.0)
    for _ in range(size):
        assert call(ols.choose, selection, 0.0)
        call(ols.adopt, selection, fit, n)
    assert not call(ols.choose, selection, 0.9)

    chosen = list(selection["chosen"][:size] - 1)
    assert chosen == twins.forward_selection(columns[:96], target[:96], size)
    for i in range(96, 120):
        expected = columns[i, chosen] @ twins.least_squares(columns[:i, chosen], target[:i])
        assert nested_predictions(fit, n, columns[i, chosen])[-1] == pytest.approx(expected)
        call(regression.learn, fit, n, n, target[i], 1.0, 1.0, 0.0, np.inf)

    rest, weights = new_fit(n, 0.0), np.zeros(size + 5)
    for _ in range(5):
        call(ols.choose, selection, 0.0)
        call(ols.bundle, selection, weights, rest, n, 0)
    more = columns[:96, selection["chosen"][: size + 5] - 1]
    added = twins.least_squares(more, target[:96])
    added[:size] -= twins.least_squares(more[:, :size], target[:96])
    assert_allclose(weights, added, atol=1e-9)
    assert rest[regression.VARIANCE * n] == pytest.approx(1 / np.sum((more @ added) ** 2))


def test_the_prnn_is_trained_by_a_textbook_extended_kalman_filter():
    predictor, signal = Predictor("prnn", neurons=3, taps=2, fir_taps=3), henon(140)
    state, arrays = own_memory(predictor)
    weights, fit = arrays["weights"], arrays["fit"]
    n, unit = weights.size, predictor._ensemble.channels["signal"]["unit"]
    predictor.run(signal[:100])
    cells = [[call(regression.cell, r, c) if c <= r else 0 for c in range(n)] for r in range(n)]

    def covariance():
        factor = np.tril(fit[regression.FACTOR * n :][cells]).astype(float)
        return factor.T * fit[regression.VARIANCE * n :][:n] @ factor, factor

    for value in signal[100:]:
        error = (value * unit[0] - state["prediction"]) / state["scaling"]["spread"]
        before = weights.copy(), covariance()[0], fit[:n].astype(float)
        predictor.update(value)
        noise = joint.MEASUREMENT_NOISE * state["error"]
        expected, shrunk = twins.kalman_update(*before, error, noise)
        after, factor = covariance()
        drift = joint.PROCESS_NOISE * min(state["error"], 1)
        assert_allclose(weights, expected, atol=1e-5)
        assert_allclose(after, shrunk + drift * factor.T @ factor, atol=2e-5)


def test_nodes_are_gaussians_of_the_differences():
    plan = record(nodes.Plan, dimension=8, order=3)
    network, centres = (
        record(nodes.Nodes, scale=1, variances=20),
        np.zeros(nodes.FAMILIES * 64, np.float32),
    )
    then, now = ar(100, seed=1), ar(100, seed=2)
    embedding, row = np.zeros(nodes.EMBEDDING), np.zeros(nodes.TERMS)
    call(nodes.embed, network, then[::-1].copy(), embedding)
    for term in range(nodes.FIRST_NODE, nodes.TERMS):
        call(nodes.place, plan, network, centres, term, embedding, 0.7, term)
    call(nodes.embed, network, now[::-1].copy(), embedding)
    call(nodes.evaluate, plan, network, centres, embedding, nodes.EVERY_FAMILY, row)

    assert_allclose(row[1 : nodes.FIRST_NODE], [1, now[-1], *np.diff(now)[:-22:-1]])
    for family, responses in enumerate(row[nodes.FIRST_NODE :].reshape(-1, 8)):
        order, dimension = call(nodes.shape, plan, network, family)
        expected = twins.node(now, then, order, dimension, network["sharpness"][family])
        if nodes._FAMILIES[family, 3]:
            change = now - then
            expected *= 0.7 + np.diff(change)[-1] + (order == 3) * np.diff(change, 2)[-1]
        assert_allclose(responses, expected, atol=1e-6)


def test_analogues_are_the_nearest_past_moments():
    settings = {"reach": 512, "neighbours": 4, "order": 1, "forgetting": 0.5, "alone": True}
    signal = henon(400)
    signal[:50] += 10 * np.arange(-50, 0)  # no analogue where the twin cannot look
    found, channels = zip(*predictions_of([Member(analogue, settings)], signal), strict=True)
    spread = channels[-1]["signal"]["history"]["spread"] / channels[-1]["signal"]["unit"]
    for count in range(380, 401):
        expected = signal[count - 1] + twins.analogue_step(signal[:count], 4, 0.5, spread)
        assert found[count - 1] == pytest.approx(expected, abs=1e-3)


def test_the_echo_sums_distant_errors_by_their_cubed_correlations():
    signal = np.cumsum(np.tile(ar(70, ()), 9) + ar(630, (), seed=1))
    found, errors, deviations = [], [], []
    for prediction, channel in predictions_of([Member(last_value), Member(echo)], signal):
        past, losses, unit = (
            channel["signal"]["history"],
            channel["mix"]["losses"],
            channel["signal"]["unit"],
        )
        blocks = losses["errors"][: -(-losses["entries"] // 64), 1][-8:]
        count = losses["entries"] - 64 * max(0, (losses["entries"] - 1) // 64 - 7)
        found.append(prediction)
        deviations.append(np.sqrt(blocks.sum() / max(count, 1)) / unit)
        residual = np.uint32(int(past["residuals"][127 - past["clock"] % 128]) << 16)
        errors.append(residual.view(np.float32) * past["spread"] / unit)
    corrections = twins.echo(errors[9:], deviations[9:], echo.NEAREST, echo.FORGETTING)
    assert np.std(corrections[-100:]) > 0.1
    assert_allclose((found - signal)[-100:], corrections[-100:], atol=1e-4)


def test_the_evidence_for_a_companion_is_a_robust_t_statistic():
    errors, others = np.random.default_rng(0).standard_normal((2, 2, 128), np.float32)
    found = np.empty((2, 2, 5), np.float32)
    panel._evidence(errors, others, found)
    for channel, other, lag in np.ndindex(found.shape):
        products = errors[channel, :96] * others[other, 1 + lag :][:96]
        expected = products.sum() ** 2 / (products**2).sum()
        assert found[channel, other, lag] == pytest.approx(expected, abs=1e-4)


def test_stacking_finds_the_best_convex_weights():
    rng = np.random.default_rng(3)
    errors = rng.standard_normal((1500, 4)) @ [
        [1, 1, 0, 3],
        [0, 1, -1, 0],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
    ]
    mixer = record(mixing.Mixer)
    call(mixing.begin_mixing, mixer, 4)
    for predictions in errors:
        call(mixing.reweigh, mixer, predictions, 0.0, 1.0)
    ages = np.sqrt(0.999 ** np.arange(1500))[::-1, None]
    assert_allclose(mixer["stacked"][:4], twins.best_convex_weights(errors * ages), atol=0.01)


def test_the_adjustment_adds_corrections_between_which_the_mix_must_choose():
    state, errors = record(adjustment.Adjustment), []
    for first, second in np.random.default_rng(0).uniform(-1, 1, (3000, 2)):
        mixed = (first + second) / 2
        change = call(adjustment.propose, state, np.array([0.0, first, second]), mixed, 1.0)
        call(adjustment.learn, state, first + second)
        errors.append((mixed, mixed - change))
    before, after = np.square(errors[-500:]).mean(axis=0)
    assert after < before / 5


def test_the_history_has_the_statistics_of_its_last_blocks():
    past, signal = record(history.History), 1e6 + ar(3200)
    for value in signal:
        call(history.observe, past, value)
    last = signal[-1024:]
    found = [past[name] for name in ("mean", "deviation", "low", "high")]
    assert_allclose(found, [last.mean(), last.std(), last.min(), last.max()], rtol=1e-8)
