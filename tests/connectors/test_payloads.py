"""MQTT payloads, in the shapes that devices' own manuals give."""

import json
import math

import pytest

from phasewatch.connectors.inputs import payloads

NOW = 1_700_000_000
SHELLY = {"method": "NotifyStatus", "params": {"ts": NOW + 0.5, "switch:0": {"output": True}}}
TASMOTA = {"Time": "2026-01-05T14:32:00", "POWER": "ON", "ENERGY": {"Power": [40, 50]}}
GATEWAY = {"timestamp": NOW * 1000, "values": [{"id": "Line.Flow", "v": 7, "q": True}]}


def parse(payload, topic="plant/a"):
    return payloads.parse(
        topic, payload if type(payload) is bytes else json.dumps(payload).encode()
    )


@pytest.mark.parametrize(
    ("payload", "time", "fields"),
    [
        (b"21.5", None, {"value": 21.5}),
        (b"+007\r\n", None, {"value": 7}),
        (b'"21.5"', None, {"value": 21.5}),
        (b"OFF", None, {"value": 0}),
        (b"true", None, {"value": 1}),
        ([{"value": 3}], None, {"value": 3}),
        ({"time": NOW + 0.5, "a": "1", "on": True, "s": "x"}, NOW + 0.5, {"a": 1, "on": 1}),
        ({"ts": NOW * 1000 + 500, "motor": {"rpm": 2}}, NOW + 0.5, {"motor.rpm": 2}),
        ({"timestamp": "1970-01-01T00:01:00Z", "name": "m", "fields": {"a": 1}}, 60, {"a": 1}),
        ({"metrics": [{"name": "m", "fields": {"a": 1}, "timestamp": NOW}]}, NOW, {"a": 1}),
        ({"rows": [{"ts": NOW, "a": 1}]}, NOW, {"a": 1}),
        (b"cpu,cpu=cpu0 idle=9 1700000000000000000\n", NOW, {"idle": 9}),
        ({"time": "2026-01-05 14:32:00", "a": 1}, None, {"a": 1}),
        ({"time": "14:32", "a": 1}, None, {"a": 1}),
        ({"time": str(NOW), "a": 1}, NOW, {"a": 1}),
        ({"time": "1970-01-01T01:01:00+0100", "a": 1}, 60, {"a": 1}),
        ({"ts": [], "a": 1}, None, {"a": 1}),
        (SHELLY, NOW + 0.5, {"params.switch:0.output": 1}),
        (TASMOTA, None, {"POWER": 1, "ENERGY.Power.0": 40, "ENERGY.Power.1": 50}),
        ({"Time": "1970-01-01T01:01:00+01:00", "a": 1}, 60, {"a": 1}),
        (GATEWAY, NOW, {"values.Line.Flow": 7}),
        ({"": 1, "a\n": 1, "id": "12E456", "wave": [0] * 1024, "rms": 2}, None, {"rms": 2}),
    ],
    ids=lambda part: str(part)[:24],
)
def test_a_reading(payload, time, fields):
    points, trouble = parse(payload)
    assert [(p.time, p.fields) for p in points if p.fields] == [(time, fields)] and not trouble


def test_a_list_of_tags_neither_mixes_nor_loses_them():
    def rows(payload):
        return [(point.time, point.fields) for point in parse(payload)[0]]

    assert rows([{"n": "heat", "v": 21}, {"n": "damp", "v": 50, "t": NOW}]) == [
        (None, {"heat": 21}),
        (NOW, {"damp": 50}),
    ]
    twice = [{"id": "a", "v": 1, "t": NOW - 1}, {"id": "a", "v": 2, "t": NOW}]
    assert rows({"timestamp": NOW, "values": twice}) == [
        (NOW - 1, {"values.a": 1}),
        (NOW, {"values.a": 2}),
    ]


@pytest.mark.parametrize("payload", [b"null", b"nan", b'{"value": null}'])
def test_a_missing_sample(payload):
    assert math.isnan(parse(payload)[0][0].fields["value"])


def test_any_tag_can_be_part_of_an_id():
    deep = b"[" * 1000 + b"]" * 1000
    (point,), _ = parse(b'{"a": 1, "tags": {"line": 2, "odd": "a\\u0000,", "deep": %b}}' % deep)
    assert point.series.qualified().id == r"plant/a,line=2,odd=a\ \,"


@pytest.mark.parametrize(
    ("topic", "payload", "words"),
    [
        ("a", b"unavailable", "no number"),
        ("a", b"inf", "no number"),
        ("a", b"\xff", "no number"),
        ("a", b"", "no number"),
        ("a", b"m v=", "line 1"),
        ("a", {"method": "NotifyEvent", "params": {"events": [{"id": 0}]}}, "no number"),
        ("a", [{f"f{n}": 1 for n in range(200)}, *[1] * 1000], "131,072 samples"),
        ("spBv1.0/group/NDATA/node", b"\x08\x01", "Sparkplug B"),
    ],
    ids=lambda part: str(part)[:16],
)
def test_a_payload_with_no_reading_is_refused_by_name(topic, payload, words):
    points, trouble = parse(payload, topic)
    assert not points and words in trouble


def test_topics_of_settings_and_commands_are_told_from_those_of_readings():
    settings = """zigbee2mqtt/bridge/health z2m/bridge/devices zigbee2mqtt/hall/lamp/set
        homeassistant/sensor/node/a/config tasmota/discovery/A1/sensors cmnd/plug/POWER
        tele/plug/INFO3 shellyplus1-a8/rpc rtl_433/pi/devices/TH/1/42/id homie/a/$stats/uptime"""
    readings = """zigbee2mqtt/hall/lamp homeassistant/sensor/a/state tele/plug/SENSOR
        shellyplus1-a8/events/rpc rtl_433/pi/devices/TH/1/42/humidity river/bridge/strain
        boiler/temperature/set $SYS/broker/uptime"""
    assert all(map(payloads.is_housekeeping, settings.split()))
    assert not any(map(payloads.is_housekeeping, readings.split()))
