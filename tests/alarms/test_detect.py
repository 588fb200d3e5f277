"""`detect`, as its users call it."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from phasewatch import detect


@pytest.fixture(scope="module")
def frame():
    values = np.random.default_rng(1).normal(76, 1, (900, 2))
    values[600:700, 0] = np.nan
    index = pd.date_range("2026-01-01", periods=900, freq="min", tz="UTC")
    return pd.DataFrame(values, index, ["flow", "$level_"])


@pytest.fixture(scope="module")
def found(frame):
    return detect(frame)


def test_a_frame_gives_names_and_dates(found):
    (alarm,) = found.alarms
    assert (alarm.kind, alarm.channels) == ("missing", ("flow",))
    assert alarm.onset_time == datetime(2026, 1, 1, 10, tzinfo=UTC)
    assert alarm.onset_time < alarm.time < alarm.end_time


def test_it_prints_and_makes_a_table(found):
    assert str(found).splitlines() == [
        "1 alarm in 900 rows.",
        "2026-01-01 10:15:00 UTC  missing  flow went missing, and stayed away for 100 minutes.",
    ]
    assert found.to_frame()["onset"].tolist() == [600]
    assert found.to_frame("polars")["kind"].to_list() == ["missing"]


def test_it_draws_each_channel_with_its_own_alarms(found):
    figure = found.plot()
    assert [len(panel.patches) for panel in figure.axes] == [1, 0]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_rate_gives_durations_but_no_dates(frame):
    (alarm,) = detect(frame["flow"].to_numpy(), rate=10).alarms
    assert (alarm.channels, alarm.time) == (("value",), None)
    assert alarm.summary.endswith("10 seconds.")


def test_inputs_are_not_watched(frame):
    assert detect(frame, inputs=["flow"]).alarms == []


@pytest.mark.parametrize("values", [[], [1.0, 2.0]])
def test_a_short_recording_has_no_alarms(values):
    assert str(detect(values)) == f"No alarms in {len(values)} rows."


def test_an_unknown_sensitivity_is_refused():
    with pytest.raises(ValueError, match="sensitivity"):
        detect([1.0], sensitivity="extreme")
