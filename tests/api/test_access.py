"""Who is let in."""

import json
import os
import re
import socket
import subprocess
import sys
from base64 import urlsafe_b64encode

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from benchmarks.signals import ar
from phasewatch.api.auth import account_of
from phasewatch.api.auth import tokens as tokens_of
from phasewatch.api.settings import Settings
from tests.server import Server
from tests.streaming import receive

TOKEN = "s3cret/+=token"


@pytest.fixture(scope="module")
def limited(server):
    tokens = tokens_of(server.command("token"), Settings())
    assert server.command("token", "--only", "read") == tokens["read"]
    return {right: {"authorization": f"Bearer {tokens[right]}"} for right in ("read", "send")}


def handshake_status(server, path="access/stream", **options):
    try:
        with server.connect(path, **options) as opened:
            assert receive(opened)["type"] == "ready"
    except InvalidStatus as refusal:
        return refusal.response.status_code
    return 101


@pytest.mark.parametrize(
    ("origin", "allowed"),
    [
        ("http://127.0.0.1:{port}", True),
        ("http://localhost:{port}", True),
        ("http://localhost:1", False),
        ("http://localhost.example:{port}", False),
        ("https://site.example", False),
        ("null", False),
    ],
)
def test_loopback_refuses_a_foreign_origin(server, origin, allowed):
    origin = origin.format(port=server.port)
    answer = server.http.get("/v1/sessions", headers={"origin": origin})
    assert answer.status_code == (200 if allowed else 403)
    assert handshake_status(server, origin=origin) == (101 if allowed else 403)


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:8000", 200), ("[::1]:8000", 200), ("[::1]", 200), ("127.0.0.1.example", 403)],
)
def test_loopback_refuses_a_foreign_host(server, host, status):
    assert server.http.get("/v1/sessions", headers={"host": host}).status_code == status


def test_a_token_guards_all_data_and_stays_out_of_the_log(tmp_path):
    encoded = urlsafe_b64encode(TOKEN.encode()).decode().rstrip("=")
    with Server(tmp_path, token=TOKEN, log_level="debug") as server:
        for path in ("/v1/sessions", "/metrics", f"/v1/sessions?token={TOKEN}"):
            for headers in (
                {},
                {"authorization": "Bearer wrong"},
                {"authorization": b"Bearer \xff"},
            ):
                assert httpx.get(server.url + path, headers=headers).status_code == 401
            assert server.http.get(path).status_code == (422 if "?" in path else 200)
        for path in ("/", "/healthz", "/readyz", "/docs", "/openapi.json"):
            assert httpx.get(server.url + path).status_code == 200

        assert handshake_status(server) == 101
        anonymous = {"additional_headers": {}}
        assert handshake_status(server, f"access/watch?token={TOKEN}", **anonymous) == 401
        for offer, status in ((encoded, 101), ("wrong", 401)):
            offers = ["phasewatch", f"bearer.{offer}"]
            assert handshake_status(server, subprotocols=offers, **anonymous) == status
    assert '"path":"/v1/sessions"' in server.log
    assert "s3cret" not in server.log and encoded not in server.log


def test_any_other_address_gets_a_token_that_is_kept_and_never_logged(tmp_path):
    with Server(tmp_path, host="0.0.0.0") as server:
        token = server.command("token")  # from the store, as at the next start
        assert server.http.get("/v1/sessions").status_code == 401
        server.http.headers["authorization"] = f"Bearer {token}"
        assert server.http.get("/v1/sessions").status_code == 200
    assert token not in server.log and "`phasewatch token`" in server.log


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="needs root, to change account")
def test_another_account_needs_the_token_on_loopback(server):
    def status(*headers):
        call = ["curl", "-qso/dev/null", "-w%{http_code}", "--noproxy", "*", *headers]
        call.append(f"{server.url}/v1/sessions")
        return subprocess.run(call, user="nobody", capture_output=True, text=True).stdout

    assert status() == "401"
    assert status("-H", f"Authorization: Bearer {server.command('token')}") == "200"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_socket_that_was_closed_belongs_to_no_account():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as caller:
            ends = caller.getsockname(), caller.getpeername()
            assert account_of(*ends) == os.geteuid()
        assert account_of(*ends) is None
        assert account_of(*reversed(ends)) is None


def test_a_call_through_a_local_proxy_needs_the_token(server):
    assert server.http.get("/v1/sessions", headers={"x-forwarded-for": "::1"}).status_code == 401


@pytest.mark.parametrize(
    ("call", "body", "rights"),
    [
        ("GET /v1/sessions", None, "read"),
        ("GET /v1/sessions/access/export", None, "read"),
        ("GET /metrics", None, "read"),
        ("POST /v1/dvv", {"values": [1]}, "read"),
        ("POST /v1/dvv", {"values": [1], "session": "access"}, ""),
        ("POST /v1/sessions", {"id": "access"}, "send"),
        ("POST /v1/sessions/access/samples", [1], "send"),
        ("POST /v1/sessions/import", {}, ""),
        ("PATCH /v1/sessions/access", {}, ""),
        ("DELETE /v1/sessions/access%2Fsamples", None, ""),
        ("POST /v1/mutes", {"duration": "1s"}, ""),
    ],
)
def test_limited_tokens(server, limited, call, body, rights):
    for right, headers in limited.items():
        answer = server.http.request(*call.split(), json=body, headers=headers)
        assert (answer.status_code != 403) == (right == rights), answer.text


def test_limited_tokens_on_sockets(server, limited):
    for path, allowed in (("access/stream", "send"), ("access/watch", "read")):
        for right, headers in limited.items():
            status = handshake_status(server, path, additional_headers=headers)
            assert status == (101 if right == allowed else 403)
    with server.connect("access/stream?since=0", additional_headers=limited["send"]) as replay:
        assert receive(replay)["code"] == "forbidden"


def test_a_token_for_sending_replays_only_its_own_rows(server, limited):
    server.http.post("/v1/sessions", json={"id": "private"})
    server.http.post("/v1/sessions/private/samples", json=[1, 2]).raise_for_status()
    path, headers = "private/stream?producer=p", limited["send"]
    with server.connect(path, additional_headers=headers) as socket:
        socket.send("3")
        receive(socket, "predictions")
    with server.connect(f"{path}&since=0", additional_headers=headers) as socket:
        assert receive(socket, "predictions")["values"] == [3]


def test_a_token_for_sending_learns_no_label_and_no_earlier_alarm(server, limited):
    def alarms_until_stored(socket, index):
        frames = []
        while not frames or frames[-1]["type"] != "stored" or frames[-1]["index"] < index:
            frames.append(json.loads(socket.recv(60)))
        return [frame for frame in frames if frame["type"] == "alarm"]

    healthy, gap = ar(400).tolist(), [None] * 100
    server.http.post("/v1/sessions", json={"id": "theirs", "labels": {"customer": "secret"}})
    server.http.post("/v1/sessions/theirs/samples", json=healthy + gap).raise_for_status()
    (earlier,) = server.http.get("/v1/alarms?session=theirs").json()["alarms"]
    path, headers = "theirs/stream?producer=me", limited["send"]
    with server.connect(path, additional_headers=headers) as socket:
        socket.send(json.dumps(healthy + [value + 50 for value in healthy[:100]]))
        live = alarms_until_stored(socket, 1000)
    with server.connect(f"{path}&since=0", additional_headers=headers) as socket:
        replayed = alarms_until_stored(socket, 1000)
    for heard in live, replayed:
        assert heard and all(a["id"] != earlier["id"] and not a["labels"] for a in heard)


def test_the_interface_documentation_loads_nothing_from_elsewhere(server):
    links = re.findall(r'(?:src|href)="([^"]+)"', server.http.get("/docs").text)
    assert links and all(link.startswith("/") for link in links)
    assert all(server.http.get(link).status_code == 200 for link in links)
