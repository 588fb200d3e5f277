"""An open alarm that is read over REST says what `detect` says of the same rows."""

import numpy as np

from phasewatch import detect


def test_an_open_alarm_is_as_long_as_the_rows_that_were_posted(server):
    values, times = np.random.default_rng(1).normal(50, 1, 900), 1.7e9 + 60 * np.arange(900)
    values[300:] = 49
    id = server.http.post("/v1/sessions", json={"model": {"kind": "linear"}}).json()["id"]
    for part in slice(800), slice(800, 900):
        frame = {"values": values[part].tolist(), "times": times[part].tolist()}
        server.http.post(f"/v1/sessions/{id}/samples", json=frame).raise_for_status()
    query = {"session": id, "kind": "stuck"}
    (alarm,) = server.http.get("/v1/alarms", params=query).json()["alarms"]
    assert alarm["summary"] == "value froze at 49, and has stayed there for 10 hours."
    assert alarm["summary"] == detect(values, times=times).alarms[-1].summary
