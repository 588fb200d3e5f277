import numpy as np
import pytest

from phasewatch.signals import durations
from phasewatch.signals.clock import Clock, on_grid
from phasewatch.signals.times import OutOfOrder

START = 1.8e9


@pytest.mark.parametrize("step", [1 / 25_600, 1.0, 3600.0])
@pytest.mark.parametrize("given", [False, True])
def test_a_jump_counts_its_missing_rows(step, given):
    slots = np.delete(np.arange(2000), [100, *range(500, 1500)])
    skipped = Clock(1 / step if given else None).advance(START + slots * step)
    assert {row: count for row, count in enumerate(skipped) if count} == {100: 1, 499: 1000}


def test_jitter_leaves_no_row_out_and_cuts_make_no_difference():
    times = START + np.arange(3000) + np.random.default_rng(0).uniform(-0.4, 0.4, 3000)
    times[2000:] += 50
    whole = Clock().advance(times)
    assert np.flatnonzero(whole[32:]).tolist() == [2000 - 32]
    clock, parts = Clock(), []
    for part in np.array_split(times, 170):
        parts.append(clock.advance(part))
        clock = Clock.from_bytes(clock.to_bytes())
    assert np.concatenate(parts).tolist() == whole.tolist()


def test_a_late_time_changes_nothing():
    clock = Clock()
    clock.advance(np.array([10.0, 12.0]))
    before = clock.to_bytes()
    with pytest.raises(OutOfOrder, match="row 1"):
        clock.advance(np.array([14.0, 13.0]))
    assert clock.to_bytes() == before
    assert clock.following(2).tolist() == [14, 16]


def test_durations():
    assert durations.rows("1h30m", 60) == 90
    assert durations.rows("500ms", 0.001) == durations.rows(500, None) == 500
    assert [durations.spoken(s) for s in (0.004, 720)] == ["4 milliseconds", "12 minutes"]
    for text in ("10", "0s", "-1s", "1 fortnight"):
        with pytest.raises(ValueError, match="not a duration"):
            durations.seconds(text)
    with pytest.raises(ValueError, match="needs a rate"):
        durations.rows("10s", None)


def test_even_times_are_left_alone_and_jumps_become_gaps():
    values = np.arange(8.0)
    assert on_grid(values, values + 0.01 * (values % 2))[1] is None
    gridded, note = on_grid(values, np.array([0, 1, 2, 5, 6, 7, 8, 9.0]))
    np.testing.assert_array_equal(gridded, [0, 1, 2, np.nan, np.nan, 3, 4, 5, 6, 7])
    assert "2 missing samples" in note
    assert len(on_grid(values, np.array([0, 1, 2, 3, 4, 5, 6, 1e9]))[0]) <= 16


def test_uneven_times_give_the_signal_at_even_ones():
    times = np.cumsum(np.random.default_rng(0).uniform(0.2, 1.8, 1000))
    gridded, note = on_grid(times, times)
    assert np.abs(gridded - np.linspace(times[0], times[-1], 1000)).max() < 0.9
    assert "nearest sample" in note


def test_a_clock_that_was_set_back_goes_on_from_there():
    times = np.r_[100:140, 20:30, 33:40, 39:45].astype(float)
    whole, clock = Clock().advance(times, strict=False), Clock()
    parts = [clock.advance(part, strict=False) for part in np.array_split(times, 40)]
    assert np.concatenate(parts).tolist() == whole.tolist()
    assert (np.flatnonzero(whole).tolist(), whole.sum()) == ([50], 3)
    assert clock.following(1).tolist() == [45]
