"""What each release stored still opens, whole, and carries on."""

import json
import lzma
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.formats.record import contents
from tests.server import Server
from tests.streaming import changing_signal, of_type, stream


def assert_holds(found, expected):
    """Later releases may add fields, but not lose or change any."""
    if isinstance(expected, dict):
        for name in expected.keys() - {"id", "updated"}:
            assert_holds(found[name], expected[name])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == expected


@pytest.mark.parametrize("name", ["first"])
def test_a_recorded_store_and_export_open(tmp_path, name):
    def recorded(file):
        return lzma.decompress((Path(__file__).parent / name / f"{file}.xz").read_bytes())

    expected = json.loads(recorded("expected.json"))
    assert [event["source"] for event in expected["/events"]["events"]] == ["monitor", "submitted"]
    taken, values = expected[""]["index"], changing_signal(512, 900)
    server = Server(tmp_path)
    server.database.write_bytes(recorded("store.db"))
    with server:
        imported = server.http.post("/v1/sessions/import?id=new", content=recorded("export.zip"))
        assert imported.status_code == 201
        for id in ("logged", "snapshot", "new"):
            assert_holds(contents(server, id), expected)
            frames = stream(server, id, values)
            assert [window["index"] for window in of_type(frames, "nature")] == [1280]
            assert not of_type(frames, "drift") and not of_type(frames, "alarm")
            # A predictor that had to start afresh would be far worse on these first samples.
            predicted = of_type(frames, "predictions")[0]["next"][:20]
            assert np.std(predicted - values[taken + 1 :][:20]) < 0.2 * np.std(values[taken:])


def test_a_migration_that_is_cut_short_loses_nothing(tmp_path):
    store = tmp_path / "store.db"
    store.write_bytes(lzma.decompress((Path(__file__).parent / "first/store.db.xz").read_bytes()))
    with closing(sqlite3.connect(store)) as connection:
        before = list(connection.iterdump())
    killed = f"""
import os, sqlalchemy
from phasewatch.sessions.store.database import Database, store_url
sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute",
    lambda _, __, statement, *___: "CREATE TABLE mutes" in statement and os._exit(9))
Database(store_url({f"sqlite:///{store}"!r})).migrate()
"""
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    with closing(sqlite3.connect(store)) as connection:
        assert list(connection.iterdump()) == before
