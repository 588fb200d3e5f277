import numpy as np
import pytest

from benchmarks.drift import scan
from benchmarks.signals import ar, henon
from phasewatch import analyze, dvv_curve
from phasewatch.nature.fidelity import fidelity

VALUES = np.concatenate([ar(3000), np.full(1000, np.nan), henon(3000)])


def test_a_verdict_prints_its_sentence_and_notes_and_plots_its_curves():
    nature = analyze(henon(500))
    assert str(nature).splitlines()[0] == nature.summary
    assert all(note in str(nature) for note in nature.notes)
    curve, scatter = nature.plot().axes
    np.testing.assert_array_equal(curve.lines[0].get_ydata(), nature.curve.variance)
    np.testing.assert_array_equal(scatter.lines[1].get_ydata(), nature.curve.surrogate_mean)


def test_a_timeline_marks_its_events_in_seconds():
    found = scan(VALUES)
    (event,) = found.events
    assert "1 inconclusive" in str(found) and event.summary in str(found)
    _, timeline = found.plot(VALUES, rate=100).axes
    assert timeline.get_xlabel() == "seconds"
    assert timeline.texts[0].get_position()[0] == pytest.approx(event.index / 100)


@pytest.mark.parametrize(
    "make",
    [
        lambda: dvv_curve(ar(200)),
        lambda: analyze([1, 2, 3]),
        lambda: scan(VALUES),
        lambda: fidelity(henon(300), ar(300)),
        lambda: fidelity([1], [1]),
    ],
)
def test_every_result_prints_and_draws_in_a_notebook(make):
    result = make()
    assert "=" not in str(result)
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
