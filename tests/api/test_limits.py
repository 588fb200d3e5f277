"""Limits, and callers who ignore them."""

import asyncio
import json
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from websockets.client import ClientProtocol
from websockets.exceptions import InvalidStatus
from websockets.uri import parse_uri

from benchmarks.signals import ar
from phasewatch.api.transport.requests import Uploads
from phasewatch.refusal import Refusal
from tests.server import Server
from tests.streaming import exchange, metric, receive, stream, wait_for

ORIGIN = "https://site.example"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = {"max_sessions": 3, "max_connections": 4, "max_analyses": 1, "max_body": 2**22}
    with Server(
        tmp_path_factory.mktemp("small"),
        patience=2,
        origins=f"http://localhost:3000, {ORIGIN}/",
        **limits,
    ) as running:
        for id in "abc":
            running.http.post("/v1/sessions", json={"id": id})
        yield running


def start_upload(server, length, path="/v1/dvv"):
    caller = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    caller.sendall(f"{head}Content-Length: {length}\r\n\r\n".encode())
    return caller


def assert_busy(answer, code, words):
    assert (answer.status_code, answer.json()["code"]) == (429, code)
    assert answer.headers["retry-after"] and words in answer.json()["detail"]


def test_the_operator_can_allow_an_origin(small):
    answer = small.http.get("/v1/sessions", headers={"origin": ORIGIN})
    assert answer.headers["access-control-allow-origin"] == ORIGIN
    with small.connect("a/watch", origin=ORIGIN) as viewer:
        assert receive(viewer)["type"] == "ready"


def test_sessions(small):
    assert_busy(small.http.post("/v1/sessions"), "too_many_sessions", "limit of 3")
    with small.connect("d/stream") as new, small.connect("a/stream") as old:
        assert receive(new)["code"] == "too_many_sessions"
        assert receive(old)["type"] == "ready"


def test_connections(small):
    wait_for(lambda: metric(small, "phasewatch_sockets") == 0)
    with ExitStack() as viewers:
        for _ in range(4):
            viewers.enter_context(small.connect("a/watch"))
        assert_busy(small.http.get("/v1/sessions"), "too_many_connections", "limit of 4")
        with pytest.raises(InvalidStatus, match="429"), small.connect("a/watch"):
            pass
        assert small.is_ready()
    wait_for(lambda: small.http.get("/v1/sessions").status_code == 200)


def test_a_body_with_or_without_a_stated_length(small):
    for content in (bytes(2**22 + 1), iter([bytes(2**21)] * 3)):
        answer = small.http.post("/v1/dvv", content=content)
        assert (answer.status_code, answer.json()["code"]) == (413, "too_large")
        assert "4,194,304 bytes" in answer.json()["detail"]


def test_analyses_and_a_caller_who_leaves(small):
    body = json.dumps({"values": ar(500_000).round(2).tolist(), "window": 1000, "hop": 250})
    with start_upload(small, len(body), "/v1/dvv/scan") as caller:
        caller.sendall(body.encode())
        wait_for(lambda: metric(small, "phasewatch_analyses") == 1)
        assert_busy(small.http.post("/v1/dvv", json={"values": []}), "too_many_analyses", "of 1")
    wait_for(lambda: metric(small, "phasewatch_analyses") == 0)
    assert small.http.post("/v1/dvv", json={"values": ar(500).tolist()}).status_code == 200


def test_callers_who_stall_are_cut_off(small):
    with (
        socket.create_connection(("127.0.0.1", small.port), timeout=60) as headless,
        start_upload(small, 2**21) as stalled,
        start_upload(small, 2**21) as trickling,
    ):
        headless.sendall(b"GET /v1/sess")
        stalled.sendall(bytes(2**20))
        while not select.select([trickling], [], [], 0.1)[0]:
            trickling.sendall(b" ")
        for caller in stalled, trickling:
            assert caller.recv(4096).startswith(b"HTTP/1.1 408")
        with suppress(ConnectionResetError):
            assert headless.recv(1) == b""


def test_stalled_uploads_give_way_to_other_callers():
    async def crowd():
        uploads = Uploads(patience=3600)
        waiting = [asyncio.create_task(uploads.paced(asyncio.Event().wait)()) for _ in range(2)]
        await asyncio.sleep(0)
        assert not uploads.drop_slowest()
        await asyncio.sleep(0.3)
        assert uploads.drop_slowest()
        with pytest.raises(Refusal, match="stalled"):
            await waiting[0]
        assert not waiting[1].done()

    asyncio.run(crowd())


def test_a_large_answer_reaches_a_slow_reader_and_is_dropped_for_a_deaf_one(small):
    small.http.post("/v1/sessions/b/samples", json=ar(10_000).tolist())
    whole = small.http.get("/v1/sessions/b/history").content
    call = b"GET /v1/sessions/b/history HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"

    def read(first_pause, pause):
        with socket.socket() as caller, suppress(ConnectionResetError):
            caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
            caller.connect(("127.0.0.1", small.port))
            caller.sendall(call)
            parts = [caller.recv(1)]
            time.sleep(first_pause)
            while part := caller.recv(2**15):
                parts.append(part)
                time.sleep(pause)
            return b"".join(parts).endswith(whole)

    with ThreadPoolExecutor() as callers:
        slow, deaf = callers.map(read, (0, 5), (0.1, 0))
    assert slow and not deaf


def test_a_producer_who_never_reads_is_held_back_and_holds_up_nobody(server):
    server.http.post(
        "/v1/sessions", json={"id": "deaf", "model": {"kind": "linear"}, "monitor": None}
    )
    protocol = ClientProtocol(parse_uri(f"{server.ws_url}/v1/sessions/deaf/stream"))
    protocol.send_request(protocol.connect())
    with socket.create_connection(("127.0.0.1", server.port), timeout=2) as deaf:
        deaf.sendall(b"".join(protocol.data_to_send()))
        protocol.receive_data(deaf.recv(4096))
        protocol.send_binary(ar(10_000).tobytes())
        frame = b"".join(protocol.data_to_send())
        with suppress(TimeoutError):
            for _ in range(1000):
                deaf.sendall(frame)
        assert server.http.get("/v1/sessions/deaf").json()["index"] < 1_000_000
        with server.connect("neighbour/stream") as other:
            receive(other)
            assert exchange(other, 1)["type"] == "predictions"


def test_a_client_who_pings_and_never_reads_is_cut_off(server):
    protocol = ClientProtocol(parse_uri(f"{server.ws_url}/v1/sessions/pinging/stream"))
    protocol.send_request(protocol.connect())
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as deaf:
        deaf.sendall(b"".join(protocol.data_to_send()))
        protocol.receive_data(deaf.recv(4096))
        protocol.send_ping(bytes(125))
        pings = b"".join(protocol.data_to_send()) * 1000
        with pytest.raises(ConnectionError):
            for _ in range(300):
                deaf.sendall(pings)


def test_callers_who_keep_asking_for_forecasts_do_not_starve_the_producer(server):
    stream(server, "oracle", ar(3000))
    done, answers = threading.Event(), []

    def ask():
        while not done.is_set():
            answers.append(server.http.get("/v1/sessions/oracle/forecast?steps=1000").status_code)

    with server.connect("oracle/stream") as producer, ThreadPoolExecutor(8) as callers:
        receive(producer)
        try:
            for _ in range(8):
                callers.submit(ask)
            wait_for(lambda: len(answers) > 16)
            for index in range(3000, 3020):
                assert exchange(producer, 0.1)["index"] == index
        finally:
            done.set()
    assert set(answers) == {200}


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("dvv/scan", {"values": [0] * 2_002_000}, "at most 2,000,000 samples"),
        ("dvv/scan", dict.fromkeys(range(2000), 0.5), "at most 100 fields"),
        ("sessions/any/samples", dict.fromkeys(range(2000), 0.5), "no such field"),
    ],
)
def test_a_body_of_too_many_parts_is_refused_by_their_count(server, path, body, words):
    answer = server.http.post(f"/v1/{path}", json=body)
    assert answer.status_code == 422 and words in answer.json()["detail"]
