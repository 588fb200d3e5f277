"""Ids of free text and unknown parameters, directly and behind the shipped nginx."""

import resource
import socket
from contextlib import ExitStack
from urllib.parse import quote

import httpx
import pytest
from websockets.sync.client import connect

from tests.programs import nginx
from tests.streaming import exchange, receive

IDS = ["plant/cdu/FIC101", "2#CDU.7040-311_FIC31102", "ns=2;s=FIC101.PV", "a%2Fb ?é", "x/history"]


@pytest.fixture(scope="module")
def proxy(server, tmp_path_factory):
    program = nginx(tmp_path_factory.mktemp("nginx"), server)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    as_in_docker = resource.RLIMIT_NOFILE, (1024, most)
    program.options["preexec_fn"] = lambda: resource.setrlimit(*as_in_docker)
    program.headers = {"authorization": f"Bearer {server.command('token')}"}
    with program:
        yield program


@pytest.mark.parametrize("id", IDS)
def test_an_id_is_one_segment_also_behind_nginx(server, proxy, id):
    path = f"/v1/sessions/{quote(id, safe='')}"
    url = f"ws://127.0.0.1:{proxy.port}{path}/stream"
    with connect(url, additional_headers=proxy.headers) as stream:
        receive(stream)
        assert exchange(stream, [1, 2])["type"] == "predictions"
    for answer in server.http.get(path), httpx.get(proxy.url + path, headers=proxy.headers):
        assert (answer.json()["id"], answer.json()["index"]) == (id, 2)
    assert httpx.get(proxy.url + path).status_code == 401
    assert server.http.delete(path).status_code == 204


def test_nginx_holds_more_calls_than_its_first_limit_on_open_files_allows(proxy):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    head = (
        f"POST /v1/dvv HTTP/1.1\r\nHost: x\r\nAuthorization: {proxy.headers['authorization']}\r\n"
    )
    with ExitStack() as callers:
        for _ in range(700):
            caller = callers.enter_context(socket.create_connection(("127.0.0.1", proxy.port)))
            caller.sendall(f"{head}Content-Length: 9\r\n\r\n{{".encode())
        assert httpx.get(f"{proxy.url}/healthz", timeout=60).status_code == 200
    assert "Too many open files" not in (proxy.folder / f"{proxy.port}.log").read_text()


def test_a_path_that_is_not_text_names_no_other_session(server):
    answer = server.http.get("/v1/sessions/a%FF")
    assert answer.status_code == 422 and "UTF-8" in answer.json()["detail"]


def test_every_call_refuses_a_parameter_that_it_does_not_know(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    for path, methods in paths.items():
        for method in methods:
            answer = server.http.request(method, path.replace("{id}", "7") + "?verdict=x")
            assert answer.status_code in (400, 422), (method, path)
            assert "verdict: no such parameter" in answer.text
