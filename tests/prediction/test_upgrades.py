"""What an earlier release saved opens, and predicts as well as it would have."""

import json
import struct
import zlib
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks.signals import henon, mackey_glass, with_noise
from phasewatch import Predictor
from phasewatch.prediction import engine, members
from phasewatch.prediction.companions.panel import Panel
from phasewatch.prediction.ensemble import layout_of
from phasewatch.prediction.models import analogue, linear
from phasewatch.prediction.models.grbf import network as grbf
from phasewatch.prediction.models.prnn import joint as prnn
from tests.prediction.kinds import plant
from tests.prediction.record_first_format import CASES, FILE

RECORDED = dict(np.load(FILE))
FACTS = json.loads(RECORDED["facts"].item())
SIGNAL = 1e3 + with_noise(mackey_glass(9000), 30)


@pytest.fixture
def upgrade(monkeypatch):
    """Changes the code as a later release might."""

    def change(target, name, value):
        monkeypatch.setattr(target, name, value)
        layout_of.cache_clear()

    yield change
    layout_of.cache_clear()


def squared_error(predictor, values):
    following = predictor.run(values).next.reshape(len(values), -1)[:-1, 0]
    return np.mean((values.reshape(len(values), -1)[1:, 0] - following) ** 2)


def loss(error, usual):
    return 10 * np.log10(error / usual)


@pytest.fixture(scope="module")
def saved():
    predictor = Predictor()
    predictor.run(SIGNAL[:5000])
    return predictor.to_bytes(), squared_error(predictor, SIGNAL[5000:])


@pytest.mark.parametrize("name", CASES)
def test_the_first_format_carries_on_within_half_a_decibel(name):
    (options, count), then = CASES[name], FACTS[name]
    predictor = Predictor.from_bytes(RECORDED[name].tobytes())
    assert (predictor.count, predictor.options) == (count, Predictor(**options).options)
    assert predictor.report().gain == pytest.approx(then["report"]["gain"])
    predictor = Predictor.from_bytes(predictor.to_bytes())
    later = RECORDED["signal"][count : count + 4000]
    assert loss(squared_error(predictor, later), then["error"]) < 0.5


def test_the_second_format_keeps_its_filter_and_carries_on_within_half_a_decibel():
    """The file holds what release 0.2.0 saved after 5,000 of SIGNAL, and its error on the rest."""
    recorded = np.load(FILE.with_name("second_format.npz"))
    with patch.object(Predictor, "_relearnt", side_effect=AssertionError):
        predictor = Predictor.from_bytes(recorded["auto"].tobytes())
    assert (predictor.count, predictor.report().gain) == (5000, pytest.approx(recorded["gain"]))
    predictor = Predictor.from_bytes(predictor.to_bytes())
    assert predictor._ensemble.layout.members["linear"].settings["lags"] == 128
    assert loss(squared_error(predictor, SIGNAL[5000:]), recorded["error"]) < 0.5


def test_the_first_format_keeps_its_intervals_and_raises_no_surprise():
    later = RECORDED["signal"][9000:9300]
    result = Predictor.from_bytes(RECORDED["auto"].tobytes()).run(later)
    assert 0.9 < np.mean((result.lower[:-1] <= later[1:]) & (later[1:] <= result.upper[:-1])) < 1
    assert result.score.max() < 3.5


def test_the_first_format_opens_after_its_carried_members_have_changed_too(upgrade):
    upgrade(linear, "VERSION", 99)
    predictor = Predictor.from_bytes(RECORDED["linear"].tobytes())
    error = squared_error(predictor, RECORDED["signal"][9000:])
    assert 1e-4 < abs(loss(error, FACTS["linear"]["error"])) < 0.5


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda body: body[:-8], "size"),
        (lambda body: body.replace(b'"lags":20', b'"lags":99'), "size"),
        (lambda body: body[:-8] + struct.pack("<d", np.inf), "finite"),
        (lambda body: body[:12] + b"\xff" * 4 + body[16:], "damaged"),
    ],
)
def test_a_damaged_file_of_the_first_format_is_refused(damage, message):
    data = RECORDED["linear"].tobytes()
    body = damage(data[:-4])
    with pytest.raises(ValueError, match="checksum"):
        Predictor.from_bytes(body + data[-4:])
    with pytest.raises(ValueError, match=message):
        Predictor.from_bytes(body + struct.pack("<I", zlib.crc32(body)))


@pytest.mark.parametrize("model", [linear, prnn, grbf, analogue])
def test_a_changed_member_learns_again_and_the_others_are_kept(saved, upgrade, model):
    data, usual = saved
    before = Predictor.from_bytes(data)._ensemble
    upgrade(model, "VERSION", 99)
    predictor = Predictor.from_bytes(data)
    after = predictor._ensemble.memory
    changed = {
        members.AUTO[name].model
        for name, part in before.layout.members.items()
        if before.memory[:, part.words].tobytes() != after[:, part.words].tobytes()
    }
    assert changed == {model}
    assert predictor.count == 5000
    assert loss(squared_error(predictor, SIGNAL[5000:]), usual) < 0.5


def test_members_may_come_go_and_move(saved, upgrade):
    data, usual = saved
    gains = {member.name: member.gain for member in Predictor.from_bytes(data).report().members}
    lead, *others = members.AUTO.items()
    new = ("short", members.Member(linear, {"lags": 4, "forgetting": 0.99}))
    upgrade(members, "AUTO", dict([lead, new, *others[-3::-1]]))
    predictor = Predictor.from_bytes(data)
    _, added, *kept = predictor.report().members
    assert (added.name, added.weight) == ("short", pytest.approx(0, abs=1e-9))
    assert all(member.gain == gains[member.name] for member in kept)
    assert loss(squared_error(predictor, SIGNAL[5000:]), usual) < 0.5


def test_with_no_readable_history_everything_is_learnt_from_the_log(saved, upgrade):
    upgrade(engine, "SIGNAL_VERSION", 99)
    predictor, twin = Predictor.from_bytes(saved[0], SIGNAL[:5000, None]), Predictor()
    twin.run(SIGNAL[:5000])
    assert_array_equal(predictor.run(SIGNAL[5000:5100]).rows, twin.run(SIGNAL[5000:5100]).rows)


@pytest.mark.parametrize("changed", [grbf, Panel])
def test_a_table_learns_again_with_its_inputs(upgrade, changed):
    table = plant(5000)
    predictor = Predictor(channels=["y"], inputs=["u"])
    predictor.run(table[:3000])
    data, usual = predictor.to_bytes(), squared_error(predictor, table[3000:])
    upgrade(changed, "VERSION", 99)
    past = table[:3000] if changed is Panel else None
    assert loss(squared_error(Predictor.from_bytes(data, past), table[3000:]), usual) < 0.5


def test_samples_that_were_imputed_are_not_learnt_as_real(upgrade):
    values = henon(4500)
    values[2500:3400] = np.nan
    predictor = Predictor("grbf")
    predictor.run(values[:4000])
    data = predictor.to_bytes()
    upgrade(grbf, "VERSION", 99)
    assert squared_error(Predictor.from_bytes(data), values[4000:]) < 1e-6
