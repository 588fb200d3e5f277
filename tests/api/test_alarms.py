"""Finding alarms, and saying that they were seen."""

import asyncio
import csv
import io
from contextlib import closing

import pytest

from phasewatch.alarms.alarm import Alarm
from phasewatch.store import alarms, catalogue
from phasewatch.store.database import Database, store_url
from phasewatch.store.schemas import SessionLimits, SessionOptions
from tests.server import Server

DAY = 86_400
START = 1_767_225_600  # 2026-01-01


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    """Alarms that were stored against the order of their times."""

    def store(connection):
        for id, day, channel, count in (
            ("b", 2, "Flow", 1),
            ("=a", 0, "level", 3),
            ("c", 1, "Flow", 2),
        ):
            options = SessionOptions(id=id, channels=[channel], labels={"site": f"north {day}"})
            row = catalogue.create(connection, options, 9)
            for onset in range(600, 600 * count + 1, 600):
                alarm = Alarm(
                    kind="missing", channels=[channel], index=onset + 16, onset=onset, severity=0.7
                )
                dated = alarm.dated(lambda row, day=day: START + day * DAY + row)
                alarms.put(connection, row, [dated], SessionLimits())

    with Server(tmp_path_factory.mktemp("alarms"), workers=1) as server:
        with closing(Database(store_url(server.settings["store"]))) as database:
            asyncio.run(database.write(store))
        yield server.http


def listed(http, **query):
    return http.get("/v1/alarms", params={"kind": "missing", **query}).raise_for_status().json()


def sessions(http, **query):
    return "".join(alarm["session"][-1] for alarm in listed(http, **query)["alarms"])


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, "bccaaa"),
        ({"since": START + DAY, "until": "2026-01-03T00:00:00Z"}, "cc"),
        ({"channel": "Flow"}, "bcc"),
        ({"channel": "Flo"}, ""),
        ({"text": "flow MISSING north"}, "bcc"),
        ({"text": "flow south"}, ""),
        ({"min_severity": 0.1}, "bccaaa"),
        ({"min_severity": 1}, ""),
    ],
)
def test_alarms_are_filtered_and_listed_by_time(http, query, expected):
    assert sessions(http, **query) == expected


@pytest.mark.parametrize("order", ["time", "attention"])
def test_pages_hold_each_alarm_once(http, order):
    first = listed(http, order=order, limit=4)
    second = listed(http, order=order, limit=4, after=first["more"])
    assert (first["total"], second["more"]) == (6, None)
    assert first["alarms"] + second["alarms"] == listed(http, order=order)["alarms"]


def test_an_acknowledgement_has_a_name_and_can_be_undone(http):
    id = listed(http, order="attention")["alarms"][0]["id"]
    path = f"/v1/alarms/{id}/acknowledge"
    said = http.post(path, json={"by": "Kim", "comment": "=1+1"}).json()["acknowledgement"]
    assert (said["by"], said["comment"]) == ("Kim", "=1+1")
    assert http.post(path).json()["acknowledgement"] == said
    assert [alarm["id"] for alarm in listed(http, acknowledged=True)["alarms"]] == [id]
    assert listed(http, order="attention")["alarms"][-1]["id"] == id

    text = http.get("/v1/alarms.csv?kind=missing").content.decode("utf-8-sig")
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(text))}
    assert (rows[id]["acknowledgement_by"], rows[id]["acknowledgement_comment"]) == ("Kim", "'=1+1")
    assert [row["session"] for row in rows.values()] == ["b", "c", "c", "'=a", "'=a", "'=a"]
    assert list(rows.values())[-1]["onset_time"] == "2026-01-01 00:10:00+00:00"

    counts = http.get("/v1/alarms/counts?kind=missing").json()["sessions"]
    assert [(each["session"], each["alarms"]) for each in counts] == [("=a", 3), ("c", 2), ("b", 1)]
    assert sum(each["unacknowledged"] for each in counts) == 5

    undone = http.delete(path).json()
    assert (undone["acknowledged"], undone["acknowledgement"]) == (False, None)


def test_muting_twice_needs_one_unmuting(http):
    wishes = ({"session": "b", "duration": duration} for duration in ("2h", "1h"))
    first, second = (http.post("/v1/mutes", json=wish).json() for wish in wishes)
    assert first == second
    assert listed(http, session="b")["alarms"][0]["mutes"] == [first["id"]]
    http.delete(f"/v1/mutes/{first['id']}")
    assert not listed(http, session="b")["alarms"][0]["muted"]
