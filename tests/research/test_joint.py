import numpy as np
import pandas as pd
import pytest

from benchmarks.loops import CONDITIONS, loop
from benchmarks.research import JOINT, coupled, ikeda, mixed_noise
from phasewatch import analyze


def nonlinear(results):
    return sum(result.verdict == "nonlinear" for result in results)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_only_a_sticking_valve_is_accused(condition):
    loops = (loop(condition, 1000, seed) for seed in range(12))
    found = nonlinear(analyze(y, inputs=u, surrogates=39) for y, u in loops)
    assert found >= 11 if condition == "sticking" else found <= 2


def test_an_input_that_is_not_linear_itself_does_not_make_the_response_so():
    rng = np.random.default_rng(0)
    steps = np.repeat(rng.uniform(-1, 1, 100), 10)
    noise = 0.02 * rng.standard_normal(1000)
    assert analyze(np.convolve(steps, [1, 0.5])[:1000] + noise, inputs=steps).verdict == "linear"
    frame = pd.DataFrame({"valve": steps, "flow": np.tanh(3 * steps) + noise})
    found = analyze(frame, inputs=["valve"])
    assert "which way a linear forecast of flow will miss" in found.summary
    assert "wild bootstrap" in found.methods


@pytest.mark.parametrize("name", [name for name in JOINT if "Eight" not in name])
def test_channels_together(name):
    found = nonlinear(analyze(JOINT[name](600, seed), surrogates=39) for seed in range(8))
    assert found == 8 if JOINT[name] in (coupled, ikeda) else found <= 1


def test_walks_spikes_and_gaps_are_not_nonlinearity():
    def spoilt(seed):
        rows = mixed_noise(1000, seed)
        rows[:, 0] = rows[:, 0].cumsum()
        rows[300, 1] += 30
        rows[500:520, 2] = np.nan
        return rows

    results = [analyze(spoilt(seed), surrogates=39) for seed in range(10)]
    assert nonlinear(results) <= 2
    assert "Left out 20 rows" in results[0].notes[-1]


def test_the_curve_of_a_deterministic_complex_signal_falls_below_its_surrogates():
    found = analyze(ikeda(1000, 0), method="textbook", dimension=1, surrogates=19)
    assert found.verdict == "nonlinear"
    assert np.nanmin(found.curve.variance) < 0.7 * np.nanmin(found.curve.surrogate_mean)


def test_a_dead_channel_is_named_and_a_copy_is_harmless():
    series = mixed_noise(500, 0)[:, 0]
    dead = analyze(pd.DataFrame({"a": series, "b": 1.0}))
    assert dead.summary == "Inconclusive: in b, the window is constant."
    twins = (mixed_noise(500, seed)[:, [0, 0]] for seed in range(20))
    assert nonlinear(analyze(rows, surrogates=39) for rows in twins) <= 2


@pytest.mark.parametrize(
    ("shape", "inputs", "cause"),
    [
        ((200, 9), None, "at most 8"),
        ((200, 2), np.ones(200), "one channel"),
        (200, [1, 2], "as many"),
    ],
)
def test_limits(shape, inputs, cause):
    with pytest.raises(ValueError, match=cause):
        analyze(np.random.default_rng(0).normal(size=shape), inputs=inputs)


def test_more_surrogates_than_memory_should_hold_are_refused():
    with pytest.raises(ValueError, match="surrogates is at most"):
        analyze(mixed_noise(20_000, 0), surrogates=999)


def test_names_stay_text_in_the_plot_and_decimation_is_reported():
    frame = pd.DataFrame(mixed_noise(600, 0)[:, :2], columns=["$_", "cost $"])
    found = analyze(frame, inputs=frame.columns[1:], decimation=2, surrogates=19)
    assert "means of 2 samples" in found.methods
    assert found.plot()._repr_png_().startswith(b"\x89PNG")
