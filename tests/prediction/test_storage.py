"""The saved format, and what loading does with bytes that it did not write."""

import hashlib
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks.signals import henon
from phasewatch import Predictor
from phasewatch.kernels.compiling import record_at, words
from phasewatch.prediction import adjustment, engine, members
from phasewatch.prediction.companions import correction, lines, panel
from phasewatch.prediction.companions.panel import Panel
from phasewatch.prediction.models import contract
from phasewatch.prediction.models.grbf import selection
from tests.prediction.kinds import VARIANTS, every_variant

DIGESTS = {
    "signal 3": "13adff0a",
    "mix 1": "c5e3fe6a",
    "adjustment 1": "8cf79b98",
    "companions 1": "42f5d395",
    "linear 1": "838180a9",
    "joint 1": "462e32c9",
    "network 2": "b65b358e",
    "analogue 2": "c606ea6f",
    "echo 2": "e272f0dd",
    "last_value 1": "2e6b1370",
    "paper 1": "4aea40c6",
}


def trained(**options):
    predictor = Predictor(**options)
    predictor.run(henon(700))
    return predictor


def signed(body):
    return body + struct.pack("<I", zlib.crc32(body))


def test_a_file_round_trips(tmp_path):
    predictor = trained(kind="grbf", terms=20, coverage=0.9)
    for _ in range(2):
        predictor.save(tmp_path / "model")
    loaded = Predictor.load(str(tmp_path / "model"))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert loaded.options == predictor.options
    assert_array_equal(loaded.run(henon(50)).rows, predictor.run(henon(50)).rows)


def test_no_section_has_changed_its_form_without_a_new_version():
    forms = {
        f"signal {engine.SIGNAL_VERSION}": engine.Signal.dtype,
        f"mix {engine.MIX_VERSION}": engine.Mix.dtype,
        f"adjustment {adjustment.VERSION}": adjustment.Adjustment.dtype,
        f"companions {Panel.VERSION}": (lines.Column.dtype, panel.LINK, correction.Filter.dtype),
    }
    for options in VARIANTS[:5]:
        for member in members.members(Predictor(**options).options.model_dump()).values():
            name = f"{member.model.__name__.rpartition('.')[2]} {member.model.VERSION}"
            forms.setdefault(
                name, (member.model.State.dtype, member.model.blueprint(member.settings))
            )
    digests = {n: hashlib.sha256(repr(form).encode()).hexdigest()[:8] for n, form in forms.items()}
    assert digests == DIGESTS


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({str(i): members.AUTO["last-value"] for i in range(13)}, "1 to 12 members"),
        ({"odd": members.AUTO["last-value"]._replace(settings={"lags": 3})}, "disagree on .'lags"),
    ],
)
def test_the_registry_refuses_what_does_not_fit(extra, message):
    with pytest.raises(ValueError, match=message):
        members.Layout(members.AUTO | extra)


def test_the_workspace_holds_a_selection():
    assert words(selection.Work.dtype) <= contract.WORKSPACE


def test_a_channel_takes_at_most_160_kilobytes():
    assert trained().nbytes <= len(trained().to_bytes()) <= 160_000


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "auto"},
        {"kind": "linear", "lags": 256},
        {"kind": "grbf", "terms": 128, "dimension": 12, "order": 3},
        {"kind": "prnn", "modules": 8, "neurons": 12, "taps": 12, "fir_taps": 32},
    ],
)
def test_the_largest_models_stay_under_a_megabyte(options):
    assert trained(**options).nbytes == Predictor(**options).nbytes < 1_000_000
    assert len(trained(**options).to_bytes()) < 1_000_000


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a saved predictor"),
        (lambda data: b"PK" + data[2:], "not a saved predictor"),
        (lambda data: data + bytes(8), "checksum"),
        (lambda data: data[:-100], "checksum"),
        (lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:], "checksum"),
        (lambda data: data[:8] + b"\x07" + data[9:], "format 7"),
        (lambda data: signed(data[:-12]), "size"),
        (lambda data: signed(data[:12] + b"\xff" * 4 + data[16:-4]), "damaged"),
        (
            lambda data: signed(
                data[:-4].replace(b'"lags":32', b'"lags":99').replace(b"lags=32", b"lags=99")
            ),
            "size",
        ),
        (lambda data: signed(data[:-4].replace(b'"lags":32', b'"lags":-2')), "lags"),
        (lambda data: signed(data[:-4].replace(b'"count":700', b'"count":-70')), "count"),
    ],
)
def test_damaged_bytes_are_refused(damage, message):
    with pytest.raises(ValueError, match=message):
        Predictor.from_bytes(damage(trained(kind="linear").to_bytes()))


@pytest.mark.parametrize(
    ("member", "field", "value"),
    [
        (None, "history.clock", -5),
        (None, "gate.opened", 9),
        (None, "history.values", np.inf),
        (None, "history.standard", np.nan),
        ("grbf", "network.window", 5000),
        ("grbf", "network.size", 161),
        ("grbf", "network.terms", 256),
        ("prnn", "scaling.stale", 16),
        ("analogue-near", "lags", 256),
    ],
)
def test_an_index_out_of_range_is_refused_despite_a_valid_checksum(member, field, value):
    predictor = trained()
    ensemble = predictor._ensemble
    part = ensemble.layout.members[member] if member else ensemble.layout.signal
    record = record_at(ensemble.memory[:, part.words], part.record)
    for name in field.split("."):
        record = record[name]
    record[...] = value
    with pytest.raises(ValueError, match=field if np.isfinite(value) else "history is not finite"):
        Predictor.from_bytes(predictor.to_bytes())


@every_variant
def test_whatever_loads_runs_within_its_own_memory(options):
    rng, saved, loaded = np.random.default_rng(0), trained(**options).to_bytes(), 0
    for _ in range(40):
        predictor = Predictor.from_bytes(saved)
        memory = predictor._ensemble.memory[0]
        # Every number that is clearly not an integer field may take any finite value.
        reals = np.flatnonzero(np.abs(memory) > 1e-200)
        chosen = rng.choice(reals, int(len(reals) * rng.choice([0.01, 0.2])))
        with np.errstate(all="ignore"):
            memory[chosen] *= rng.choice([0, -1, 2.0**-300, 2.0**300], len(chosen))
        try:
            predictor = Predictor.from_bytes(predictor.to_bytes())
        except ValueError:
            continue
        loaded += 1
        fenced = np.pad(predictor._ensemble.memory[0], 4096, constant_values=7.0)
        predictor._ensemble.memory = fenced[None, 4096:-4096]
        assert np.isfinite(predictor.run(henon(100)).next).all()
        assert (fenced[:4096] == 7).all() and (fenced[-4096:] == 7).all()
    assert loaded


def test_a_search_for_cycles_that_is_due_at_the_first_sample_ends():
    predictor = Predictor("linear")
    predictor.update(1.0)
    predictor._forecaster._states["review"] = 0
    assert Predictor.from_bytes(predictor.to_bytes()).update(2.0) == 2.0
