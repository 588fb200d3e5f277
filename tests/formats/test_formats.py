"""What each release stored still opens, whole, and carries on."""

import json
import lzma
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.formats.record import TABLE_ROWS, contents, table
from tests.server import Server
from tests.streaming import changing_signal, of_type, stream, stream_table

# The mean square error, in dB, with which 0.1.0 predicts the 4,000 samples after its own record.
FIRST_ERROR = -30.03


def assert_holds(found, expected):
    """Later releases may add fields, but not lose or change any."""
    if isinstance(expected, dict):
        for name in expected.keys() - {"id", "session", "updated"}:
            # An import works its gains out anew, and processors round logarithms differently.
            rounded = name.endswith("gain") and expected[name]
            assert_holds(found[name], pytest.approx(rounded, 1e-12) if rounded else expected[name])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == expected


def recorded(name, file):
    return lzma.decompress((Path(__file__).parent / name / f"{file}.xz").read_bytes())


@pytest.fixture(scope="module")
def opened(request, tmp_path_factory):
    """A server on a recorded store, and that record's files."""
    server = Server(tmp_path_factory.mktemp("formats"))
    server.database.write_bytes(recorded(request.param, "store.db"))
    with server:
        yield server, partial(recorded, request.param)


@pytest.mark.parametrize("opened", ["first", "second", "third"], indirect=True)
def test_a_recorded_store_and_export_open(opened):
    server, file = opened
    expected = json.loads(file("expected.json"))
    assert [event["source"] for event in expected["/events"]["events"]] == ["monitor", "submitted"]
    taken, values = expected[""]["index"], changing_signal(512, 4600)
    imported = server.http.post("/v1/sessions/import?id=new", content=file("export.zip"))
    assert imported.status_code == 201
    for id in ("logged", "snapshot", "new"):
        assert_holds(contents(server, id), expected)
        frames = stream(server, id, values)
        assert [window["index"] for window in of_type(frames, "nature")] == [
            *range(1280, 5112, 256)
        ]
        assert not of_type(frames, "drift")
        assert all(alarm["index"] <= taken for alarm in of_type(frames, "alarm"))
        predicted = np.concatenate([frame["next"] for frame in of_type(frames, "predictions")])
        errors = predicted[:-1] - values[taken + 1 :]
        assert 10 * np.log10(np.mean(errors**2)) < FIRST_ERROR + 0.5
        # A predictor that had to start afresh would be far worse on these first samples.
        assert np.std(errors[:20]) < 0.2 * np.std(values[taken:])


@pytest.mark.parametrize("opened", ["second", "third"], indirect=True)
def test_a_recorded_table_opens(opened):
    server, file = opened
    expected = json.loads(file("table.json"))
    assert "missing" in [alarm["kind"] for alarm in expected["alarms"]]
    server.http.post("/v1/sessions/import?id=copy", content=file("table.zip")).raise_for_status()
    for id in ("table", "copy"):
        assert_holds(contents(server, id), expected)
        frames = stream_table(server, id, *table(1500))
        assert [window["index"] for window in of_type(frames, "nature")] == [1500, 1500]
        assert all(alarm["index"] <= TABLE_ROWS for alarm in of_type(frames, "alarm"))


def test_a_migration_that_is_cut_short_loses_nothing(tmp_path):
    store = tmp_path / "store.db"
    store.write_bytes(recorded("first", "store.db"))
    with closing(sqlite3.connect(store)) as connection:
        before = list(connection.iterdump())
    killed = f"""
import os, sqlalchemy
from phasewatch.store.database import Database, store_url
sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute",
    lambda _, __, statement, *___: "CREATE TABLE mutes" in statement and os._exit(9))
Database(store_url({f"sqlite:///{store}"!r})).migrate()
"""
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    with closing(sqlite3.connect(store)) as connection:
        assert list(connection.iterdump()) == before
