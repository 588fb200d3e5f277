"""Several processes on one store: replicas on PostgreSQL, and workers on SQLite."""

import asyncio
import json
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psycopg
import pytest
from websockets.exceptions import ConnectionClosed

from phasewatch import Predictor
from phasewatch.sessions.hub import Hub
from phasewatch.sessions.ingest import Batch
from phasewatch.store.database import Database, store_url
from phasewatch.store.schemas import SessionFilter, SessionLimits
from tests.postgres import Postgres, find_binaries, find_pgbouncer
from tests.programs import nginx
from tests.server import Server
from tests.sessions.hubs import run
from tests.sessions.test_disorder import quick, watched_alike
from tests.sessions.test_store import read_across_releases
from tests.streaming import (
    PLANT,
    assert_table_uninterrupted,
    assert_uninterrupted,
    changing_signal,
    exchange,
    history,
    metric,
    plant,
    read_until_stored,
    receive,
    send_numbered,
    stream,
    stream_table,
    table_frame,
    wait_for,
)


@pytest.fixture(scope="module")
def postgres():
    if not find_binaries():
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as running:
        yield running


@pytest.fixture(scope="module")
def replicas(postgres, tmp_path_factory):
    pair = [
        Server(tmp_path_factory.mktemp("replica"), store=postgres.url, lease=2) for _ in range(2)
    ]
    try:
        with ThreadPoolExecutor() as together:  # so that both meet an empty database
            list(together.map(Server.start, pair))
        yield pair
    finally:
        for replica in pair:
            replica.kill()


def test_the_other_replica_carries_on_when_the_owner_is_killed(replicas):
    owner, other = replicas
    values = changing_signal(14_000)
    table, times = plant(5000)
    owner.http.post("/v1/sessions", json={"id": "table", **PLANT})
    with owner.connect("failover/stream") as socket, owner.connect("table/stream") as second:
        receive(socket), receive(second)
        send_numbered(socket, values[:16_000])
        read_until_stored(socket, 11_000)
        for start, stop in ((0, 1600), (1600, 1750)):  # it ends in the journal, in an alarm
            second.send(table_frame(table, times, start, stop))
            read_until_stored(second, stop)
        second.send(table_frame(table, times, 1750, 2700))
        owner.kill()
    stream_table(other, "table", table, times)
    assert_table_uninterrupted(other, "table", table, times)
    stream(other, "failover", values)
    assert_uninterrupted(other, "failover", values)
    owner.start()


def test_a_paused_former_owner_cannot_write(replicas):
    former, current = replicas
    with former.connect("paused/stream") as stale:
        receive(stale)
        exchange(stale, [1, 2])
        read_until_stored(stale, 2)
        former.process.send_signal(signal.SIGSTOP)
        try:
            stale.send("[666, 666, 666]")
            assert current.http.post("/v1/sessions/paused/samples", json=3).json()["index"] == 2
        finally:
            former.process.send_signal(signal.SIGCONT)
        with pytest.raises(ConnectionClosed, match="4409"):
            receive(stale, "stored")
    assert history(former, "paused")["values"] == [1, 2, 3]


def test_no_answered_sample_is_lost_when_a_session_moves_during_a_stall(replicas, postgres):
    old, new = replicas
    with (
        old.connect("bystander/stream") as bystander,
        old.connect("moving/stream") as socket,
        psycopg.connect(postgres.url) as staller,
        ThreadPoolExecutor() as caller,
    ):
        receive(bystander), receive(socket)
        staller.execute("SELECT 1 FROM sessions WHERE id = 'bystander' FOR UPDATE")
        exchange(bystander, 1)
        wait_for(lambda: staller.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        exchange(socket, list(range(500)))
        answer = caller.submit(new.http.post, "/v1/sessions/moving/samples", json=500)
        time.sleep(2 * 2 + 0.5)  # the wait for a report, and then more than a lease
        staller.rollback()
        assert answer.result().json()["index"] == 500
    assert history(old, "moving")["values"] == list(range(501))


@pytest.mark.skipif(not find_pgbouncer(), reason="PgBouncer is not installed")
def test_disorder_changes_nothing_on_postgresql(postgres):
    database = Database(store_url(postgres.url))
    database.migrate()
    run(watched_alike(quick(Hub(database, SessionLimits())), seed=1, id="disorderly"))
    database.close()


def test_a_log_of_the_first_release_carries_on_in_postgresql(postgres):
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE upgraded")
    database = Database(store_url(postgres.url.removesuffix("postgres") + "upgraded"))
    database.migrate()
    run(read_across_releases(Hub(database, SessionLimits())))
    database.close()


def test_a_pooler_in_transaction_mode_and_a_database_with_no_encoding(postgres):
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE bytes ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")

    async def scenario(url):
        database = Database(store_url(url))
        database.migrate()
        async with (hub := Hub(database, SessionLimits())).running():
            for row in range(12):
                rows = np.ones((1, 1)), np.array([float(row)])
                batches = [Batch(f"Größe {n}", {"ort": "Köln"}, ["x"], *rows) for n in range(3)]
                await hub.write(batches)
                chosen = SessionFilter(label=["ort=Köln"], text="GRÖ", attention=False)
                pages = await asyncio.gather(*(hub.page(chosen, None, 9, True) for _ in range(4)))
                assert [each.index for each in pages[-1][0]] == [row + 1] * 3
        database.close()

    with postgres.pooled("bytes") as url:
        asyncio.run(scenario(url))


def test_viewers_and_rest_calls_work_from_any_replica(replicas):
    owner, other = replicas
    values, twin = changing_signal()[:700], Predictor()
    twin.run(values)
    with owner.connect("shared/stream") as socket:
        receive(socket)
        with other.connect("shared/watch") as viewer:
            receive(viewer)
            exchange(socket, values.tolist())
            assert other.http.get("/v1/sessions/shared").json()["index"] == 700
            assert receive(viewer)["values"] == values.tolist()
        forecast = other.http.get("/v1/sessions/shared/forecast?steps=3").json()
        assert forecast["values"] == twin.forecast(3).tolist()
        exported = other.http.get("/v1/sessions/shared/export").content
        assert (
            owner.http.post("/v1/sessions/import?id=copy", content=exported).json()["index"] == 700
        )
        assert exchange(socket, 0)["index"] == 700
        assert other.http.delete("/v1/sessions/shared").status_code == 204
        with pytest.raises(ConnectionClosed, match="4404"):
            receive(socket, "none")


def test_posts_to_both_replicas_at_once_are_each_taken_once(replicas):
    replicas[0].http.post("/v1/sessions", json={"id": "both"})

    def post(value):
        return replicas[value % 2].http.post("/v1/sessions/both/samples", json=value).json()

    with ThreadPoolExecutor(4) as callers:
        replies = list(callers.map(post, range(40)))
    taken = history(replicas[0], "both")["values"]
    assert len(taken) == 40
    assert [taken[reply["index"]] for reply in replies] == list(range(40))


def test_the_service_recovers_when_the_database_comes_back(replicas, postgres):
    server = replicas[0]
    with server.connect("outage/stream") as socket:
        receive(socket)
        exchange(socket, 1)
        read_until_stored(socket, 1)
        postgres.stop()
        try:
            assert not server.is_ready()
            assert server.http.get("/v1/sessions").json()["code"] == "store_unavailable"
            assert exchange(socket, 2)["stored"] == 1
            resend = {"index": 1, "values": [2]}
            wait_for(lambda: exchange(socket, resend).get("code") == "store_unavailable")
        finally:
            postgres.start()
        assert receive(socket, "stored")["index"] == 2
    assert server.is_ready()
    assert history(replicas[1], "outage")["values"] == [1, 2]


def test_workers_share_sessions_and_add_up_their_metrics(tmp_path):
    values = changing_signal()
    with Server(tmp_path, workers=2) as server:
        wait_for(lambda: server.log.count('"ready"') == 2, 300)
        for start in range(0, len(values), 250):
            # No numbering and no waiting for `stored`: whichever worker answers must have it all.
            with server.connect("spread/stream") as socket:
                assert receive(socket)["index"] == start
                exchange(socket, values[start : start + 250].tolist())
        stream(server, "spread", values)
        assert_uninterrupted(server, "spread", values)
        for _ in range(6):
            assert "phasewatch_samples_total 10000.0" in httpx.get(f"{server.url}/metrics").text
        wait_for(lambda: metric(server, "phasewatch_sockets") == 0)
        server.stop()
    lines = [json.loads(line) for line in server.log.splitlines()[1:]]
    assert sum(line["message"] == "stopped" for line in lines) == 2


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_the_shipped_proxy_configuration_balances_the_replicas(replicas, tmp_path):
    proxy = Server(tmp_path, token=replicas[0].command("token"))  # only for its ways of calling
    with nginx(tmp_path, *replicas) as program:
        proxy.http.base_url, proxy.ws_url = program.url, f"ws://127.0.0.1:{program.port}"
        before = [metric(replica, "phasewatch_samples_total") for replica in replicas]
        values = changing_signal()
        for stop in range(1000, len(values) + 1, 1000):
            stream(proxy, "proxied", values[:stop])
        assert_uninterrupted(proxy, "proxied", values)
        for replica, earlier in zip(replicas, before, strict=True):
            assert metric(replica, "phasewatch_samples_total") > earlier
