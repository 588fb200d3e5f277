"""The socket protocol, against a real server."""

import json
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

from benchmarks.signals import henon
from phasewatch import Predictor
from phasewatch.prediction.options import MODELS
from tests.streaming import (
    changing_signal,
    exchange,
    history,
    of_type,
    read_until_stored,
    receive,
    rows_of,
    scanned,
    stream,
    undated,
    wait_for,
)


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        receive(socket, "none")
    return closed.value.rcvd.code


@pytest.mark.parametrize("kind", MODELS)
def test_every_form_of_frame_gives_the_librarys_numbers(server, kind):
    values = henon(700)
    values[2] = np.nan
    with server.connect(f"forms-{kind}/stream?model={kind}") as socket:
        assert receive(socket).items() >= {"type": "ready", "index": 0, "stored": 0}.items()
        replies = [
            exchange(socket, values[0]),
            exchange(socket, [values[1], None, values[3]]),
            exchange(socket, {"index": 3, "values": values[3:300].tolist()}),
            exchange(socket, []),
        ]
        binary = exchange(socket, values[300:].tobytes())
    assert [reply["index"] for reply in replies] == [0, 1, 4, 300]
    assert struct.unpack_from("<Q", binary) == (300,)
    rows = [*map(rows_of, replies), np.frombuffer(binary, offset=16).reshape(-1, 4)]
    np.testing.assert_array_equal(np.vstack(rows), Predictor(kind).run(values).rows)


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        *((text, "invalid") for text in ["", "one", "NaN", "1e999", "true", '"1"', "11,76"]),
        *((text, "invalid") for text in ['[1, "2"]', "[[1]]", "{}", '{"values": [1], "x": 1}']),
        ('{"index": -1, "values": [1]}', "invalid"),
        ('{"index": 2, "values": [1]}', "gap"),
        (b"1234567", "invalid"),
        (struct.pack("<dd", 1, np.inf), "invalid"),
        pytest.param(json.dumps([0] * 10_001), "too_large", id="long text"),
        pytest.param(bytes(8 * 10_001), "too_large", id="long binary"),
    ],
)
def test_a_bad_frame_changes_nothing_and_leaves_the_socket_open(server, frame, code):
    id = server.http.post("/v1/sessions").json()["id"]
    with server.connect(f"{id}/stream") as socket:
        receive(socket)
        exchange(socket, 1)
        refusal = exchange(socket, frame)
        assert (refusal["type"], refusal["code"]) == ("error", code)
        assert exchange(socket, 2)["index"] == 1


def test_any_frame_is_taken_whole_or_not_at_all(server):
    number = st.floats() | st.integers() | st.none()
    anything = st.recursive(number | st.booleans() | st.text(max_size=3), st.lists, max_leaves=6)
    numbered = st.fixed_dictionaries({"index": st.integers(-1, 2000), "values": st.lists(number)})
    documents = (anything | st.lists(number) | numbered).map(json.dumps)
    packed = st.lists(st.floats()).map(lambda values: np.array(values).tobytes())
    taken = []

    @settings(max_examples=400)
    @given(documents | st.text() | st.binary() | packed)
    def check(frame):
        reply = exchange(socket, frame)
        if isinstance(reply, bytes):
            assert struct.unpack_from("<Q", reply) == (len(taken),)
            taken.extend(np.frombuffer(frame))
        elif reply["type"] == "predictions":
            assert reply["index"] == len(taken) and None not in reply["next"]
            sent = json.loads(frame)
            if isinstance(sent, dict):
                sent = sent["values"][len(taken) - sent["index"] :]
            taken.extend(np.array(sent, dtype=float, ndmin=1))
        else:
            assert reply["code"] in ("invalid", "gap")

    with server.connect("fuzzed/stream") as socket:
        receive(socket)
        check()
    np.testing.assert_array_equal(np.array(history(server, "fuzzed")["values"], float), taken)


def test_the_largest_reply_fits_a_default_client(server):
    with server.connect("largest/stream") as socket:
        receive(socket)
        assert len(exchange(socket, (henon(10_000) * 1e-200 - 1e-199).tolist())["next"]) == 10_000


@pytest.mark.parametrize("monitor", [{}, {"window": 500, "hop": 150}, {"window": 300, "hop": 700}])
def test_a_stream_raises_exactly_what_scan_finds(server, monitor):
    values = changing_signal()
    id = server.http.post("/v1/sessions", json={"monitor": monitor}).json()["id"]
    frames = stream(server, id, values, size=3333)
    expected = scanned(values, **monitor).model_dump(mode="json")
    assert expected["events"]
    assert undated(of_type(frames, "nature")) == undated(expected["windows"])
    assert undated(of_type(frames, "drift")) == undated(expected["events"])


def test_a_named_producer_is_cut_off_at_any_refusal(server):
    with server.connect("strict/stream?producer=p") as socket:
        receive(socket)
        with suppress(ConnectionClosed):
            for values in ([1, 2], [3, np.inf], [5, 6]):
                socket.send(np.array(values, float).tobytes())
        assert isinstance(receive(socket), bytes)
        assert receive(socket)["code"] == "invalid"
        assert close_code(socket) == 4400
    assert history(server, "strict")["values"] == [1, 2]


def test_the_newest_producer_wins(server):
    with server.connect("contested/stream") as older:
        receive(older)
        exchange(older, [1, 2])
        with server.connect("contested/stream") as newer:
            assert receive(newer)["index"] == 2
            assert close_code(older) == 4409
            assert exchange(newer, 3)["index"] == 2


@pytest.mark.parametrize(
    ("query", "code", "closed"),
    [
        ("model=grbf", "model_mismatch", 4400),
        ("model=oracle", "invalid", 4400),
        ("channels=a&channels=b", "columns_mismatch", 4400),
        ("modle=grbf", "invalid", 4400),
        ("since=0&producer=another", "superseded", 4409),
    ],
)
def test_a_refused_connection_leaves_the_producer_alone(server, query, code, closed):
    with server.connect("guarded/stream?producer=first") as owner:
        index = receive(owner)["index"]
        with server.connect(f"guarded/stream?{query}") as refused:
            assert receive(refused)["code"] == code
            assert close_code(refused) == closed
        assert exchange(owner, 1)["index"] == index


def test_a_returning_producer_is_replayed_what_it_missed(server):
    values = changing_signal()
    live = stream(server, "replayed", values)
    with server.connect("replayed/stream?since=2500") as socket:
        assert receive(socket)["index"] == len(values)
        frames = [json.loads(socket.recv(timeout=60))]
        while frames[-1]["type"] != "stored":
            frames.append(json.loads(socket.recv()))
    rows = np.vstack([rows_of(frame) for frame in of_type(frames, "predictions")])
    np.testing.assert_array_equal(rows, Predictor().run(values).rows[2500:])
    assert of_type(frames, "nature") == of_type(live, "nature")[2:]
    assert of_type(frames, "drift") == of_type(live, "drift")


def test_frames_sent_just_before_closing_are_kept(server):
    with server.connect("hasty/stream") as socket:
        receive(socket)
        for value in range(200):
            socket.send(str(value))
    wait_for(lambda: history(server, "hasty")["values"] == list(range(200)))


def test_viewers_see_everything_and_can_write_nothing(server):
    values = changing_signal()
    server.http.post("/v1/sessions", json={"id": "viewed"})
    with server.connect("viewed/watch") as first, server.connect("viewed/watch") as second:
        assert receive(first)["index"] == receive(second)["index"] == 0
        assert exchange(first, 1)["message"] == "this socket is read-only"
        live = stream(server, "viewed", values)
        for viewer in (first, second):
            seen = []
            while len(of_type(seen, "nature")) < 10 or not of_type(seen, "report"):
                seen.append(json.loads(viewer.recv(timeout=60)))
            shown = [value for frame in of_type(seen, "predictions") for value in frame["values"]]
            assert shown == values.tolist()
            assert of_type(seen, "drift") == of_type(live, "drift")
            assert of_type(seen, "report")[-1]["members"]


def test_deleting_a_session_closes_its_sockets(server):
    with server.connect("doomed/stream") as producer:
        receive(producer)
        exchange(producer, 1)
        read_until_stored(producer, 1)
        with server.connect("doomed/watch") as viewer:
            receive(viewer)
            assert server.http.delete("/v1/sessions/doomed").status_code == 204
            assert close_code(producer) == close_code(viewer) == 4404
    for path in ("watch", "stream?since=1&producer=p"):
        with server.connect(f"doomed/{path}") as socket:
            assert receive(socket)["code"] == "not_found"
    with server.connect("doomed/stream") as socket:
        assert receive(socket)["index"] == 0


def test_frames_that_arrive_together_are_each_answered_in_their_own_form(server):
    values = np.sin(np.arange(150.0))
    sent = [
        [value.tobytes(), json.dumps(value), json.dumps({"index": row, "values": [value]})][row % 3]
        for row, value in enumerate(values)
    ]
    sent[70:70] = ["nonsense", json.dumps({"index": 99, "values": [0]}), "[]"]
    with server.connect("together/stream") as socket:
        socket.recv()
        for frame in sent:
            socket.protocol.send_frame(
                Frame(Opcode.BINARY, frame)
                if isinstance(frame, bytes)
                else Frame(Opcode.TEXT, frame.encode())
            )
        socket.socket.sendall(b"".join(socket.protocol.data_to_send()))
        answers = []
        while len(answers) < len(sent):
            if isinstance(answer := socket.recv(), bytes):
                index, _, following = struct.unpack_from("<QQd", answer)
                answers.append({"index": index, "next": [following]})
            elif (answer := json.loads(answer))["type"] in ("predictions", "error"):
                answers.append(answer)
    assert [answers.pop(70).get("code") for _ in range(3)] == ["invalid", "gap", None]
    assert [answer["index"] for answer in answers] == list(range(150))
    assert [answer["next"][0] for answer in answers] == Predictor().run(values).next.tolist()
