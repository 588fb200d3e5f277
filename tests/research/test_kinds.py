import numpy as np
import pandas as pd
import pytest

from benchmarks.research import NULLS, as_complex, asymmetry, cycles, mixed_noise, orbit
from benchmarks.signals import ar, henon
from phasewatch import surrogate_test, surrogates
from phasewatch.nature.surrogates import KINDS

SERIES = 1e6 + 30 * orbit(601, 0)


def cross_spectra(rows):
    spectra = np.fft.rfft(rows - rows.mean(axis=0), axis=0)
    return spectra[:, :, None] * spectra[:, None].conj()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_accepts_its_null_hypothesis_and_rejects_another(kind):
    statistic, null, other = NULLS[kind]

    def rejections(source, trials):
        tests = (surrogate_test(source(400, s), statistic, kind, 39, s) for s in range(trials))
        return sum(test.p_value <= 0.05 for test in tests)

    assert rejections(null, 40) <= 5
    assert rejections(other, 10) >= 8


@pytest.mark.parametrize("kind", KINDS)
def test_copies_are_seeded_distinct_and_made_of_the_series(kind):
    copies = surrogates(SERIES, kind, 130, seed=3)
    assert copies.shape == (130, 601)
    assert len(np.unique(copies, axis=0)) == 130
    np.testing.assert_array_equal(copies, surrogates(pd.Series(SERIES), kind, 130, seed=3))
    assert not np.array_equal(copies, surrogates(SERIES, kind, 130, seed=4))
    if kind == "phase":
        np.testing.assert_allclose(
            abs(np.fft.rfft(copies[-1])), abs(np.fft.rfft(SERIES)), atol=1e-5
        )
    elif kind == "pseudo-periodic":
        assert np.isin(copies, SERIES).all()
    else:
        np.testing.assert_array_equal(np.sort(copies[-1]), np.sort(SERIES))


@pytest.mark.parametrize(("kind", "error"), [("phase", 1e-9), ("iaaft", 0.05)])
@pytest.mark.parametrize("size", [1000, 5001])
def test_several_channels_keep_their_cross_spectra(kind, error, size):
    rows = mixed_noise(size, 0)
    (copy,) = surrogates(rows, kind, 1)
    wanted = cross_spectra(rows)
    assert np.linalg.norm(cross_spectra(copy) - wanted) < error * np.linalg.norm(wanted)
    assert abs(np.corrcoef(copy[:, 0], rows[:, 0])[0, 1]) < 0.5


def test_a_complex_series_gives_complex_copies_with_its_one_sided_spectrum():
    series = as_complex(mixed_noise(500, 1, 2))
    (copy,) = surrogates(series, "phase", 1)
    np.testing.assert_allclose(abs(np.fft.fft(copy)), abs(np.fft.fft(series)), atol=1e-8)


def test_cycles_stay_whole():
    (copy,) = surrogates(cycles(400, 0), "cycles", 1)
    shapes = copy.reshape(-1, 20)
    np.testing.assert_allclose(
        shapes / shapes[:, 10:11], [np.sin(np.pi * np.arange(20) / 20) ** 2] * 20
    )


def test_the_p_value_is_the_rank_among_the_same_surrogates():
    series = henon(500)
    test = surrogate_test(series, asymmetry, count=19, alternative="less")
    assert test.distribution.tolist() == [asymmetry(copy) for copy in surrogates(series, count=19)]
    assert test.p_value == (1 + np.sum(test.distribution <= test.statistic)) / 20
    assert surrogate_test(series, np.var).p_value == 1
    assert "linear Gaussian" in test.plot().get_suptitle()


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (ar(100), {"kind": "twin"}, "choose from shuffled"),
        (ar(100), {"count": 0}, "count must"),
        ([1, 2, 3], {}, "need 8 samples"),
        ([*range(20), None], {}, "sample 20 is missing"),
        (np.arange(200), {"kind": "cycles"}, "clear cycles"),
    ],
)
def test_bad_input_names_its_cause(values, options, cause):
    with pytest.raises(ValueError, match=cause):
        surrogates(values, **options)


@pytest.mark.parametrize("kind", ["shuffled", "phase", "aaft", "iaaft"])
def test_a_constant_is_its_own_surrogate(kind):
    np.testing.assert_allclose(surrogates(np.full(64, 3.0), kind, 2), 3)
