"""The producer's side of the socket protocol, spelt out, for tests of the server."""

import json
import time
from urllib.parse import unquote

import numpy as np
import orjson

from benchmarks.signals import ar, henon
from phasewatch.alarms.alarm import Alarm
from phasewatch.store.schemas import StoredAlarm

ARRAYS = ("next", "lower", "upper", "score")
PLANT = {"channels": ["level", "flow, l/s"], "inputs": ["pump"], "monitor": {"window": 500}}
PARTS = ("windows", "events")
OF_THE_SERVICE = {"source", *StoredAlarm.model_fields.keys() - Alarm.model_fields.keys()}


def changing_signal(linear=6000, chaotic=4000):
    return np.concatenate([ar(linear, seed=1) / 4, henon(chaotic, seed=1)])


def receive(socket, *types):
    """The next frame of one of these types, passing over `stored` and the monitor's frames."""
    while True:
        frame = socket.recv(timeout=120)
        if isinstance(frame, bytes):
            return frame
        frame = json.loads(frame)
        if frame["type"] in (types or ("ready", "predictions", "error")):
            return frame


def exchange(socket, frame):
    socket.send(frame if isinstance(frame, str | bytes) else json.dumps(frame))
    return receive(socket)


def rows_of(reply):
    return np.array([reply[name] for name in ARRAYS], dtype=float).T


def send_numbered(socket, values, start=0, size=500):
    for index in range(start, len(values), size):
        socket.send(json.dumps({"index": index, "values": values[index : index + size].tolist()}))


def stored_in(frame):
    return frame["index"] if frame["type"] == "stored" else frame.get("stored", 0)


def read_until_stored(socket, count):
    frames = [json.loads(socket.recv(timeout=120))]
    while stored_in(frames[-1]) < count:
        assert frames[-1]["type"] != "error", frames[-1]
        frames.append(json.loads(socket.recv(timeout=120)))
    return frames


def stream(server, id, values, size=500):
    """Send the samples that the session lacks, and return all frames until they are stored."""
    with server.connect(f"{id}/stream") as socket:
        ready = receive(socket)
        send_numbered(socket, values, ready["index"], size)
        return [] if ready["stored"] == len(values) else read_until_stored(socket, len(values))


def of_type(frames, kind):
    return [{k: v for k, v in f.items() if k != "type"} for f in frames if f["type"] == kind]


def history(server, id):
    return server.http.get(f"/v1/sessions/{id}/history?limit=100000").raise_for_status().json()


def assert_uninterrupted(server, id, values):
    """The session holds what the library makes of the same samples."""
    from phasewatch import Predictor

    kept = history(server, id)
    np.testing.assert_array_equal(np.array(kept["values"], dtype=float), values)
    np.testing.assert_array_equal(rows_of(kept), Predictor().run(values).rows)
    assert_findings(server, id, scanned(values), undated)


def scanned(values, **options):
    """A scan without its extra window at the recording's end, which a stream does not have."""
    from phasewatch import scan

    return scan(values, alarms=True, last_window=False, **options)


def undated(findings):
    """Without the dates, which a session takes from the rows' arrival if it is given none."""
    dates = "time", "duration"
    return [{k: v for k, v in each.items() if not k.endswith(dates)} for each in findings]


def alarms_of(server, id):
    query = {"session": unquote(id), "limit": 1000}
    return server.http.get("/v1/alarms", params=query).raise_for_status().json()["alarms"]


def plant(rows):
    """Two channels and an input at 10 Hz, with a gap in time, a dropout and a change of nature."""
    pump = ar(rows, seed=2)
    flow = np.roll(pump, 1) + ar(rows, seed=3) / 10
    flow[rows // 3 :][:150] = np.nan
    times = 1.8e9 + np.arange(rows) / 10
    times[rows // 2 :] += 30
    return np.column_stack([changing_signal(rows - 2000, 2000), flow, pump]), times


def table_frame(values, times, start, stop):
    content = {"index": start, "values": values[start:stop], "times": times[start:stop]}
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def stream_table(server, id, values, times):
    with server.connect(f"{id}/stream") as socket:
        ready = receive(socket)
        for start in range(ready["index"], len(values), 700):
            socket.send(table_frame(values, times, start, start + 700))
        return [] if ready["stored"] == len(values) else read_until_stored(socket, len(values))


def assert_table_uninterrupted(server, id, values, times):
    from phasewatch import Predictor

    kept, columns = history(server, id), {name: PLANT[name] for name in ("channels", "inputs")}
    np.testing.assert_array_equal(np.array(kept["values"], dtype=float), values)
    np.testing.assert_array_equal(kept["times"], times)
    expected = Predictor(**columns).run(values, times=times).rows
    np.testing.assert_array_equal(rows_of(kept).transpose(1, 0, 2), expected)
    found = scanned(values, times=times, **columns, **PLANT["monitor"])
    assert found.events and "missing" in {alarm.kind for alarm in found.alarms}
    assert_findings(server, id, found)


def assert_findings(server, id, found, view=list):
    """The session's windows, events and alarms are those of a scan."""
    expected = found.model_dump(mode="json")
    kept = {part: server.http.get(f"/v1/sessions/{id}/{part}").json()[part] for part in PARTS}
    kept["alarms"] = [alarm for alarm in alarms_of(server, id) if alarm["kind"] != "silent"]
    for alarm in (*kept["alarms"], *expected["alarms"]):
        if alarm["end"] is None:  # its length is that at the moment of reading
            alarm["seen"] = alarm["duration"] = alarm["summary"] = None
    for part, findings in kept.items():
        ours = [{k: v for k, v in each.items() if k not in OF_THE_SERVICE} for each in findings]
        assert sorted(view(ours), key=repr) == sorted(view(expected[part]), key=repr), part


def wait_for(condition, seconds=60):
    """Asks often at first, so as to catch a stream in the middle, and then ever less often."""
    start = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, "the condition never held"
        time.sleep(0.002 + min(waited / 10, 0.2))
    return result


def metric(server, name):
    lines = server.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))
