"""Records the present stored formats, once for each release that changes one.

Run `python -m tests.formats.record NAME`, and never edit a recorded folder afterwards.
"""

import json
import lzma
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.signals import ar, henon
from tests.server import Server
from tests.streaming import PLANT, alarms_of, changing_signal, plant, stream, stream_table

PARTS = ("", "/history", "/events", "/windows")
TABLE_ROWS = 1100


def contents(server, id):
    found = {part: server.http.get(f"/v1/sessions/{id}{part}").json() for part in PARTS}
    return found | {"alarms": alarms_of(server, id)}


def table(rows):
    """Its first `TABLE_ROWS` hold a dropout and a gap in time."""
    return (part[700:][:rows] for part in plant(3000))


def record(folder):
    folder.mkdir()
    with TemporaryDirectory() as scratch, Server(scratch) as server:
        server.http.post("/v1/sessions", json={"id": "logged", "monitor": {"window": 256}})
        stream(server, "logged", changing_signal(512, 600))
        for window in (ar(500), henon(500)):
            server.http.post("/v1/dvv", json={"values": window.tolist(), "session": "logged"})
        export = server.http.get("/v1/sessions/logged/export").content
        # An import has a snapshot, which a session this short does not.
        server.http.post("/v1/sessions/import?id=snapshot", content=export)
        options = PLANT | {"id": "table", "model": {"kind": "linear"}, "labels": {"site": "north"}}
        server.http.post("/v1/sessions", json=options)
        stream_table(server, "table", *table(TABLE_ROWS))
        feedback = {"label": "fault", "by": "Kim", "comment": "A loose cable"}
        server.http.post(
            f"/v1/alarms/{alarms_of(server, 'table')[0]['id']}/feedback", json=feedback
        )
        files = {"export.zip": export}
        files["table.zip"] = server.http.get("/v1/sessions/table/export").content
        server.stop()
        files["store.db"] = server.database.read_bytes()
        server.start()
        for name, id in (("expected.json", "logged"), ("table.json", "table")):
            files[name] = json.dumps(contents(server, id)).encode()
    for name, data in files.items():
        (folder / f"{name}.xz").write_bytes(lzma.compress(data))


if __name__ == "__main__":
    record(Path(__file__).parent / sys.argv[1])
