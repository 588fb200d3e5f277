"""InfluxDB's line protocol: its syntax, and InfluxDB's own client against the server."""

import asyncio
import gzip
from urllib.parse import quote

import influxdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from phasewatch.api.problems import influx_error
from phasewatch.connectors.inputs.line_protocol import Malformed, read
from phasewatch.connectors.inputs.points import PASSING, Points
from phasewatch.refusal import Refusal
from phasewatch.store import listing
from phasewatch.store.saved import Unstored
from tests.connectors import running
from tests.server import Server
from tests.streaming import history, metric

START = 1_700_000_000
NAMES = st.text('ab ,="#/é\\', min_size=1, max_size=6).filter(lambda name: name[-1] != "\\")


def parse(body, limit=np.inf):
    points, faults = Points("test"), {}
    for number, point in read(body, "s"):
        if isinstance(point, Malformed):
            faults[number] = point.why
        else:
            points.add(number, point)
    return points.gather(limit), faults


def batches(text):
    found, faults = parse(text.encode())
    assert not faults
    return found


@settings(max_examples=60)
@given(
    NAMES,
    st.dictionaries(NAMES, NAMES, max_size=3),
    st.dictionaries(NAMES, st.integers(-9, 9), min_size=1, max_size=3),
    st.text('a"\\\n ,=', max_size=6),
)
def test_whatever_the_client_writes_is_read_back(measurement, tags, fields, text):
    point = {"measurement": f"m{measurement}", "tags": tags, "fields": {**fields, "text": text}}
    (batch,) = batches(Point.from_dict(point).to_line_protocol())
    assert batch.labels == tags
    assert dict(zip(batch.channels, batch.values[0], strict=True)) == fields


def test_numbers_and_truth_values_are_channels():
    text = '# a note\n\n  m a=1,b=-2i,c=3u,d=-1.5e+3,e=.5,f=1.,on=T,off=false,s="x=1,\n\\"" 5\r\n'
    (batch,) = batches(text)
    assert batch.channels == (*"abcdef", "on", "off")
    assert batch.values.tolist() == [[1, -2, 3, -1500, 0.5, 1, 1, 0]]


def test_a_series_is_one_session_whose_rows_stay_in_the_order_they_came():
    (batch,) = batches("m,b=2,a=1 x=3 30\nm,a=1,b=2 x=1 10\nm,a=1,b=2 y=2 10\nm,a=1,b=2 x=5 10")
    assert (batch.id, batch.times.tolist()) == ("m,a=1,b=2", [30, 10, 10])
    np.testing.assert_array_equal(batch.values, [[3, np.nan], [1, 2], [5, np.nan]])


def test_lines_with_no_time_lose_no_reading():
    (batch,) = batches("m x=1\nm y=2\nm x=3")
    assert batch.times is None
    np.testing.assert_array_equal(batch.values, [[1, 2], [3, np.nan]])


def test_series_too_long_for_an_id_stay_apart():
    first, second = batches("\n".join(f"m,a={'x' * 300},b={'y' * 300}{n} v=1" for n in "12"))
    assert first.id != second.id and len(first.id) == 512


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"m", "a measurement"),
        (b"m,tag v=1", "a measurement"),
        (b"m,a=1,a=2 v=1", "twice"),
        (b"m v=", "fields"),
        (b"m v=nan", "fields"),
        (b"m v=1_0", "fields"),
        (b"m v=1.5i", "fields"),
        ("m v=٣".encode(), "fields"),
        (b'm v="open', "fields"),
        (b"m v=1e999", "out of range"),
        (b"m v=1 1.5", "a time"),
        (b"m v=1 1700000000000", "precision"),
        (b"m,a=\xff v=1", "UTF-8"),
        (b"m \x00=1", "control character"),
        (b"ok " + b"f" * 600 + b"=1", "longer than 512"),
        (b"m v=" + b"1" * 200_000, "longer than"),
    ],
    ids=lambda part: str(part)[:24],
)
def test_a_bad_line_is_named_and_costs_only_itself(line, words):
    found, faults = parse(b'ok v=1,s="\n" 1\n' + line + b"\nok v=2 2")
    assert list(faults) == [3] and words in faults[3]
    assert [batch.values.tolist() for batch in found] == [[[1], [2]]]


def test_sparse_lines_cannot_ask_for_a_vast_table():
    text = "\n".join(f"m f{row % 200}=1 {row}" for row in range(1000))
    with pytest.raises(Refusal, match="too many samples"):
        parse(text.encode(), 100_000)


@pytest.fixture(scope="module")
def influx(server):
    token = server.command("token", "--only", "send")
    with InfluxDBClient(server.url, token, org="any", enable_gzip=True, timeout=60_000) as client:
        assert client.ping()
        yield client.write_api(SYNCHRONOUS)


@pytest.mark.parametrize(
    ("precision", "ticks"), [("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)]
)
def test_the_client_writes_rows_and_a_resent_batch_doubles_nothing(
    server, influx, precision, ticks
):
    def point(second, **fields):
        point = {"measurement": f"tank {precision}", "tags": {"at": "a/b"}, "fields": fields}
        return Point.from_dict(point | {"time": (START + second) * ticks}, precision)

    first = [point(second, level=second / 2, mode="auto") for second in range(3)]
    passed_over = 'phasewatch_fields_passed_over_total{source="line_protocol"}'
    before = metric(server, passed_over)
    for batch in first, first, [first[-1], point(3, level=9.0, flow=4)], [point(4, flow=5)]:
        influx.write("any", record=batch)
    assert metric(server, passed_over) - before == 7

    id = quote(rf"tank\ {precision},at=a/b", safe="")
    session, kept = server.http.get(f"/v1/sessions/{id}").json(), history(server, id)
    assert (session["channels"], session["labels"]) == (["level", "flow"], {"at": "a/b"})
    assert kept["values"] == [[0, None], [0.5, None], [1, None], [9, 4], [None, 5]]
    assert kept["times"] == [START + second for second in range(5)]


def test_the_client_is_told_which_line_is_bad(server, influx):
    with pytest.raises(ApiException) as refusal:
        influx.write("any", record=["partly v=1 1", "partly v=one 2", "partly v=3 3"])
    assert refusal.value.status == 400 and "line 2" in refusal.value.message
    assert history(server, "partly")["values"] == [[1], [3]]


WIDE = "wide " + ",".join(f"f{n}=1" for n in range(257))
GZIP = {"content-encoding": "gzip"}


@pytest.mark.parametrize(
    ("query", "body", "headers", "status", "code"),
    [
        ("?precision=d", "m v=1", {}, 400, "invalid"),
        ("", "m v=1", GZIP, 400, "invalid"),
        ("", gzip.compress(b"m v=1")[:-9], GZIP, 400, "invalid"),
        ("", "m v=1", {"content-encoding": "br"}, 400, "invalid"),
        ("", "m v=1", {"via": "proxy", "authorization": "Token wrong"}, 401, "unauthorized"),
        ("", gzip.compress(b"#" * 2**24), GZIP, 413, "request too large"),
        ("", "m v=1\n" * 100_001, {}, 413, "request too large"),
        ("", WIDE, {}, 422, "unprocessable entity"),
    ],
    ids=lambda part: str(part)[:16],
)
def test_refusals_have_the_status_and_form_of_influxdb(server, query, body, headers, status, code):
    answer = server.http.post(f"/api/v2/write{query}", content=body, headers=headers)
    assert (answer.status_code, answer.json()["code"]) == (status, code)
    assert answer.json()["message"]
    assert server.http.get("/v1/sessions/m").status_code == 404


@pytest.mark.parametrize("code", [*PASSING, "store_unavailable", "outcome_unknown", "too_slow"])
def test_a_passing_refusal_has_a_status_at_which_telegraf_keeps_its_batch(code):
    assert influx_error(Refusal(code, "not now")).status_code == 503


def write(server, lines, **query):
    body = "\n".join(lines)
    return server.http.post("/api/v2/write", params={"precision": "s", **query}, content=body)


def test_a_line_that_its_session_refuses_is_blamed_and_costs_no_other(server):
    fields = [",".join(f"{name}{n}=1" for n in range(200)) for name in "ab"]
    lines = [f"blamed {fields[0]} 1", f"blamed {fields[1]} 2", "blamed a0=3 3"]
    answer = write(server, lines)
    assert (answer.status_code, answer.json()["line"]) == (422, 2)
    assert "the other lines are stored: line 2: session 'blamed'" in answer.json()["message"]
    assert history(server, "blamed")["times"] == [1, 3]
    assert "no line is stored" in write(server, ["nonsense"]).json()["message"]


def test_a_session_counts_its_malformed_lines_and_text_whether_in_memory_or_not(tmp_path):
    def readings(id):
        return server.http.get(f"/v1/sessions/{id}").json()["readings"]

    with Server(tmp_path) as server:
        server.http.post("/v1/sessions", json={"id": "idle"})
        write(server, ['m v=1,mode="auto" 1', 'm mode="off" 2', 'log line="x" 1'], bucket="a")
        assert (readings("m")["text"], readings("m")["refused"]) == (2, 0)
        assert "'mode'" in readings("m")["cause"]
        write(server, ["m v=NaN 3", "m v=1e999 4", "idle v= 1", "new v= 1"], bucket="a")
        write(server, ["m v=NaN 3"], bucket="b")
        write(server, ['m v=2,mode="auto" 5'], bucket="a")
        assert [readings(id)["refused"] for id in ("m", "idle")] == [2, 1]
        assert readings("m")["text"] == 3 and "out of range" in readings("m")["cause"]
        assert server.http.get("/v1/sessions").json()["total"] == 2


def test_those_counts_reach_a_session_that_another_replica_holds(tmp_path):
    async def run():
        async with running.running_hub(tmp_path) as one, running.running_hub(tmp_path) as other:
            await running.write(one, "m", [1.0])
            await other.ingest.count([Unstored("m", 1, 2, "a cause"), Unstored("gone", 1, 0, "")])
            return (await other.read("m", listing.describe)).readings

    readings = asyncio.run(run())
    assert (readings.refused, readings.text, readings.cause) == (1, 2, "a cause")


def test_buckets_keep_their_namesakes_apart_through_a_restart(tmp_path):
    with Server(tmp_path, max_sessions=20) as server:
        write(server, ["m,a=1 v=0 0"])
        write(server, ["m,a=1 v=1 1"], bucket="north")
        write(server, ["m,a=1 v=7 1", "m,a=2 v=7 1"], bucket="south side")
        server.kill()
        server.start()
        write(server, ["m,a=1 v=8 2"], bucket="south side")
        server.http.post("/write?db=north&rp=autogen&precision=s", content="m,a=1 v=2 2")
        listed = server.http.get("/v1/sessions").json()["sessions"]
        kept = {each["id"]: history(server, quote(each["id"]))["values"] for each in listed}
        assert kept == {
            "m,a=1": [[0], [1], [2]],
            "m,a=1,_bucket=south\\ side": [[7], [8]],
            "m,a=2": [[7]],
        }

        # A tag that changes with every reading is named, and leaves room for real sensors.
        answer = write(server, [f"job,host=a,run={n} v=1 {n}" for n in range(40)])
        assert answer.status_code == 422 and "differ in the tag 'run'" in answer.text
        assert write(server, ["job,host=a,run=40 v=1 40"]).status_code == 422
        assert write(server, ["pump v=1 1"]).status_code == 204
        assert write(server, ["job,host=a,run=40 v=1 41"]).status_code == 204
        full = write(server, ["fan v=1 1"]).json()["message"]
        assert "limit of 20 sessions" in full and "'job' has 16 sessions" in full


@pytest.mark.parametrize(("precision", "seconds"), [("u", 1e-6), ("m", 60), ("h", 3600)])
def test_the_client_of_influxdb_1_writes_with_the_token_as_its_password(server, precision, seconds):
    def connect(password):
        proxied = {"via": "proxy"}  # so that the token is needed
        return influxdb.InfluxDBClient(
            "127.0.0.1", server.port, "any", password, "plant", gzip=True, headers=proxied
        )

    client = connect(server.command("token", "--only", "send"))
    assert client.ping().startswith("1.8")
    client.create_database("plant")
    ticks = round(472_222 * 3600 / seconds)
    point = {"measurement": f"old-{precision}", "time": ticks, "fields": {"running": True}}
    assert client.write_points([point], time_precision=precision, retention_policy="autogen")
    kept = history(server, f"old-{precision}")
    assert (kept["times"], kept["values"]) == ([472_222 * 3600], [[1]])
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="CREATE DATABASE"):
        client.query("SELECT * FROM m")
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="401"):
        connect("wrong").write_points([point])


def test_other_habits_of_influxdbs_writers(server):
    token, proxied = server.command("token"), {"via": "proxy"}
    assert server.http.get("/health", headers=proxied).json()["status"] == "pass"
    assert server.http.head("/ping", headers=proxied).headers["x-influxdb-version"]
    answer = server.http.post(
        "/write",
        params={"db": "d", "u": "any", "p": token, "precision": "", "rp": "", "consistency": ""},
        content=gzip.compress(b"habits v=1 1000000000"),
        headers={"content-encoding": "GZIP", **proxied},
    )
    assert answer.status_code == 204 and history(server, "habits")["times"] == [1]
    assert server.http.get("/v1/sessions", auth=("any", token), headers=proxied).status_code == 401
