"""Alarms on their way out: to webhooks, to Alertmanager and to people."""

import asyncio
import json
import re
import sqlite3
import time
from contextlib import asynccontextmanager, closing
from datetime import timedelta
from email.utils import formatdate
from urllib.parse import parse_qs

import httpx
import numpy as np
import pytest
import requests
from alembic import command
from alembic.config import Config
from pydantic import ValidationError
from sqlalchemy import create_engine, select, sql
from standardwebhooks import Webhook

from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.incidents import gap_alarm
from phasewatch.api.settings import Settings
from phasewatch.connectors.options import ConnectorOptions, destinations
from phasewatch.connectors.outputs import alertmanager as alerting
from phasewatch.connectors.outputs.courier import GIVE_UP_SECONDS, Courier, route, targets
from phasewatch.connectors.outputs.target import Endpoint, Undelivered
from phasewatch.metrics import label_names
from phasewatch.sessions.ingest import Batch
from phasewatch.store import alarms, catalogue, listing, outbox
from phasewatch.store.database import store_url
from phasewatch.store.schemas import AlarmFilter, Amendment, MuteRequest, Remark, SessionOptions
from tests.connectors.receivers import Mailbox, Receiver
from tests.connectors.running import GAP, HEALTHY, running_hub, until, write
from tests.programs import alertmanager

SECRET = "whsec_" + "c2VjcmV0" * 4


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").url
    return f"sqlite:///{tmp_path}/store.db"


@asynccontextmanager
async def delivering(folder, store=None, **given):
    options = ConnectorOptions(webhook_secret=SECRET, public_url="https://pw.example/a", **given)
    async with running_hub(folder, store) as hub:
        courier = Courier(hub.database, targets(options))
        yield hub, courier
        courier.close()


async def waiting(hub):
    return await hub.database.read(lambda c: c.execute(select(outbox.messages)).all())


async def drain(hub, courier):
    async def empty():
        return not await waiting(hub)

    await until(empty, courier.poll)


def made_up(number, **fields):
    return {
        **{"id": str(number), "session": f"s{number}", "labels": {}, "kind": "stuck"},
        **{"severity": 0.5, "summary": "It is stuck.", "onset_time": None, "state": "open"},
        **{"muted": False, "escalations": 0, "outage": None, **fields},
    }


def test_a_webhook_hears_of_the_opening_and_then_the_ending_signed(tmp_path, receiver):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            receiver.answer = 503, {}, ""
            await write(hub, "pump", HEALTHY, GAP, site="north")
            await write(hub, "pump", HEALTHY)
            await until(lambda: receiver.calls, courier.poll)
            receiver.answer = 204, {}, ""
            await drain(hub, courier)

    asyncio.run(run())
    failed, *_, opened, ended = receiver.calls
    first, last = (Webhook(SECRET).verify(call.body, call.headers) for call in (opened, ended))
    assert (first["type"], last["type"]) == ("alarm.opened", "alarm.ended")
    assert (first["kind"], first["session"], first["labels"]) == (
        "missing",
        "pump",
        {"site": "north"},
    )
    assert (
        first["id"] == last["id"] and first["url"] == f"https://pw.example/a/#/alarms/{first['id']}"
    )
    assert (
        failed.headers["webhook-id"] == opened.headers["webhook-id"] != ended.headers["webhook-id"]
    )


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_everything_for_that_target(tmp_path, receiver, as_date):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            until_then = time.time() + 120
            receiver.answer = (
                429,
                {"Retry-After": formatdate(until_then, usegmt=True) if as_date else "120"},
                "",
            )
            await hub.database.write(outbox.enqueue, [made_up(1)])

            async def postponed():
                return (await waiting(hub))[0].due > until_then - 2

            await until(postponed, courier.poll)
            await hub.database.write(outbox.enqueue, [made_up(2)])
            for _ in range(5):
                await courier.poll()
                await asyncio.sleep(0.02)

    asyncio.run(run())
    assert len(receiver.calls) == 1


@pytest.mark.parametrize("status", [400, 410])
def test_a_refusal_for_good_is_logged_and_not_retried(tmp_path, receiver, caplog, status):
    async def run():
        async with delivering(tmp_path, webhook=f"{receiver.url}/secret-path") as (hub, courier):
            receiver.answer = status, {}, "no hook at\n/secret-path"
            await hub.database.write(outbox.enqueue, [made_up(1)])
            await drain(hub, courier)

    asyncio.run(run())
    (record,) = (record for record in caplog.records if record.name.endswith("courier"))
    assert (record.session, record.answer) == ("s1", f"status {status} no hook at /...")
    assert len(receiver.calls) == 1


def test_deleting_a_session_ends_the_retries_of_its_alarms(tmp_path, receiver):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            receiver.answer = 500, {}, ""
            await write(hub, "pump", HEALTHY, GAP)
            await until(lambda: receiver.calls, courier.poll)
            await hub.delete("pump")
            assert not await waiting(hub)

    asyncio.run(run())


@pytest.mark.parametrize("padding", [0, 280])
def test_an_answer_that_quotes_the_url_is_logged_without_its_secret(receiver, padding):
    receiver.answer = 404, {}, "x" * padding + " no /hook?key=secret%2Bkey%2Fof-ours"
    endpoint = Endpoint(httpx.URL(f"{receiver.url}/hook?key=secret%2Bkey%2Fof-ours"))
    with pytest.raises(Undelivered, match="status 404") as failure:
        asyncio.run(endpoint.post(b"{}"))
    assert "secret" not in str(failure.value)


def test_a_success_whose_body_breaks_off_is_not_sent_again(tmp_path, receiver):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            receiver.answer = 200, {"Content-Length": "100"}, "ok"
            await hub.database.write(outbox.enqueue, [made_up(1)])
            await drain(hub, courier)

    asyncio.run(run())
    assert len(receiver.calls) == 1


def test_a_session_deleted_during_a_call_costs_no_other_its_notification(tmp_path, receiver):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            routes = courier._targets
            await write(hub, "deleted", HEALTHY, GAP)
            await hub.database.write(route, routes)
            on_its_way = await hub.database.write(outbox.borrow, "webhook", 20, 10, False)
            await hub.delete("deleted")
            await write(hub, "other", HEALTHY, GAP)
            await hub.database.write(route, routes)
            await hub.database.write(outbox.remove, on_its_way)
            await drain(hub, courier)

    asyncio.run(run())
    assert [call.json["session"] for call in receiver.calls] == ["other"]


def test_an_alarm_that_ends_during_a_review_is_not_opened_again(tmp_path, receiver):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            await write(hub, "pump", HEALTHY, GAP)
            await hub.database.write(outbox.take_unrouted)  # as if it had been muted
            read = hub.database.read

            async def read_and_then_end(work, *arguments):
                found = await read(work, *arguments)
                if work == courier._open_alarms:
                    assert found[0]
                    await write(hub, "pump", HEALTHY)
                return found

            hub.database.read = read_and_then_end
            await courier.review()
            await drain(hub, courier)

    asyncio.run(run())
    assert heard(receiver, "type") == [("alarm.opened",), ("alarm.ended",)]
    assert heard(receiver, "state") == [("ended",)] * 2


def test_each_target_gets_the_alarms_within_its_limits(tmp_path, receiver):
    limits = {"all": "", "kind": "kind=drift,missing", "grave": "severity=0.8"}
    limits["label"] = '"label=site=far north" label=site=south label=line=1'
    webhook = " ".join(f"{receiver.url}/{name} {words}" for name, words in limits.items())
    changes = [
        made_up(0, kind="became_linear", labels={"site": "south"}),
        made_up(1, severity=0.9, labels={"site": "far north", "line": "1"}),
        made_up(1, severity=0.9, kind="missing"),
        made_up(1, severity=0.1, state="ended", muted=True),
    ]

    async def run():
        async with delivering(tmp_path, webhook=webhook) as (hub, courier):
            await hub.database.write(outbox.enqueue, changes)
            await drain(hub, courier)

    asyncio.run(run())
    heard = sorted((call.path, call.json["id"], call.json["state"]) for call in receiver.calls)
    both = [(f"/{name}", "1", state) for name in limits for state in ("open", "ended")]
    assert heard == sorted([*both, ("/all", "0", "open"), ("/kind", "0", "open")])


def test_a_muted_alarm_is_told_only_if_it_outlasts_the_mute(tmp_path, receiver):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            request = MuteRequest(labels={"site": "north"}, duration="1h")
            mute = await hub.database.write(outbox.add_mute, request)
            await write(hub, "brief", HEALTHY, GAP, HEALTHY, site="north")
            await write(hub, "lasting", HEALTHY, GAP, site="north")
            await courier.review()
            await drain(hub, courier)
            assert not receiver.calls
            await hub.database.write(outbox.lift_mute, mute.id)
            for _ in range(2):
                await courier.review()
                await drain(hub, courier)

    asyncio.run(run())
    assert [call.json["session"] for call in receiver.calls] == ["lasting"]


def test_replicas_deliver_each_notification_once(tmp_path, receiver, postgres):
    async def run():
        given = {"store": postgres.url, "webhook": receiver.url}
        async with delivering(tmp_path, **given) as first, delivering(tmp_path, **given) as second:
            for number in range(12):
                await write((first, second)[number % 2][0], f"s{number}", HEALTHY, GAP, HEALTHY)
            await asyncio.gather(drain(*first), drain(*second), first[1].review())

    asyncio.run(run())
    for number in range(12):
        states = [c.json["state"] for c in receiver.calls if c.json["session"] == f"s{number}"]
        assert states == ["open", "ended"]


def test_what_the_first_release_queued_is_delivered_whole(tmp_path, receiver):
    with create_engine(f"sqlite:///{tmp_path}/store.db").begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "phasewatch.store:migrations")
        command.upgrade(config, "1")
    event = '{"id":"5f","session":"pump","changed":true,"kind":"became_linear","index":7000}'
    with closing(sqlite3.connect(tmp_path / "store.db")) as store, store:
        store.execute(
            "INSERT INTO deliveries (id, due, payload, attempts) VALUES ('5f', 0, ?, 9)", [event]
        )

    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            await drain(hub, courier)

    asyncio.run(run())
    (body,) = (json.loads(call.body) for call in receiver.calls)
    assert body == json.loads(event) | {
        "type": "drift",
        "url": None,
        "timestamp": body["timestamp"],
    }


def test_alertmanager_holds_an_alarm_while_it_is_open(tmp_path, monkeypatch):
    def alerts():
        return httpx.get(f"{manager.url}/api/v2/alerts").json()

    async def run():
        async with delivering(tmp_path, alertmanager=manager.url) as (hub, courier):
            labels = {"site": "nörth", "2nd stage": "x", "kind": "pump", "empty": ""}
            await write(hub, "a/b", HEALTHY, GAP, **labels)
            (alert,) = await until(alerts, courier.poll)
            assert alert["labels"] == {
                **{"alertname": "PhasewatchMissing", "kind": "missing", "session": "a/b"},
                **{"alarm": "1", "site": "nörth", "label_2nd_stage": "x", "label_kind": "pump"},
            }
            assert alert["generatorURL"].endswith("/#/alarms/1") and alert["annotations"]["summary"]

            await hub.amend("a/b", Amendment(labels={"site": "south"}))
            await until(lambda: alerts()[0]["endsAt"] > alert["endsAt"], courier.review)
            assert [each["labels"] for each in alerts()] == [alert["labels"]]
            monkeypatch.setattr(alerting, "LIFETIME", timedelta())
            await write(hub, "a/b", HEALTHY)
            await drain(hub, courier)
            await until(lambda: not alerts())

    with alertmanager(tmp_path) as manager:
        asyncio.run(run())


def test_a_burst_is_one_message_to_a_person(tmp_path, receiver):
    async def run():
        mail = f"mailto://127.0.0.1:{mailbox.port}?from=pw@plant.example&to=ops@plant.example"
        notify = f"json://{receiver.address} {mail}"
        async with delivering(tmp_path, notify=notify, gather=2) as (hub, courier):
            grave = made_up(900, severity=1.0, session="<!channel> @all <b>[x](y)")
            for part in [*map(made_up, range(700))], [grave]:
                await hub.database.write(outbox.enqueue, part)
                await courier.poll()
            await drain(hub, courier)

    with Mailbox() as mailbox:
        asyncio.run(run())
    (call,), (mail,) = receiver.calls, mailbox.mails
    assert call.json["title"] == mail["subject"] == "701 alarms in 701 sessions"
    text = call.json["message"]
    assert text.index("https://pw.example/a/#/alarms/900") < text.index("s0: stuck")
    assert "And 691 more" in text and len(text) < 2000
    assert not any(markup in text for markup in ("<!channel>", "@all", "<b>", "](y)"))


def heard(receiver, *fields):
    return [tuple(call.json[name] for name in fields) for call in receiver.calls]


async def store(hub, id, *changed, patience=None, **labels):
    """Store alarms as a session's commit would."""

    def work(connection):
        catalogue.create_all(connection, [SessionOptions(id=id, labels=labels)], 10**6)
        row = catalogue.find(connection, id)
        return alarms.put(connection, row, changed, hub.limits, patience=patience)

    return await hub.database.write(work)


def shift(time=None, **fields):
    alarm = Alarm(kind="shift", channels=["flow"], index=9, onset=8, severity=0.4, text="It rose.")
    return alarm.dated(lambda _: time).model_copy(update=fields)


def test_an_alarm_that_grows_graver_is_told_and_needs_acknowledging_again(tmp_path, receiver):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            await store(hub, "bearing", shift())
            await hub.database.write(alarms.acknowledge, 1, Remark(by="Kim"))
            (worse,) = await store(hub, "bearing", shift(severity=0.5))
            assert worse.acknowledgement.by == "Kim"
            (graver,) = await store(hub, "bearing", shift(severity=0.8, escalations=1))
            assert (graver.acknowledged, graver.acknowledgement) == (False, None)
            await store(hub, "bearing", shift(severity=0.8, escalations=1).ended(20))
            await drain(hub, courier)

    asyncio.run(run())
    assert heard(receiver, "type", "severity") == [
        ("alarm.opened", 0.4),
        ("alarm.escalated", 0.8),
        ("alarm.ended", 0.8),
    ]


def test_an_alarm_that_reopens_before_its_ending_went_out_is_told_anew(tmp_path, receiver):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            await store(hub, "bearing", shift(), shift().ended(20, "accepted"), shift())
            await drain(hub, courier)

    asyncio.run(run())
    assert heard(receiver, "type") == [("alarm.opened",), ("alarm.ended",), ("alarm.opened",)]


def test_two_gaps_of_one_session_are_no_outage_of_two(tmp_path, receiver):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, _):
            gaps = [gap_alarm(["flow"], row, 0.5, 0.001) for row in (100, 900)]
            gaps = [gap.dated(lambda row: 1e9 + row / 1000) for gap in gaps]
            for id in "ab":
                await store(hub, id, *gaps)
            return await hub.database.read(listing.alarms_by_attention, AlarmFilter(), 0, 9)

    lines, _ = asyncio.run(run())
    assert [line.sessions for line in lines] == [2, 2]


def test_an_escalation_under_a_mute_is_told_once_the_mute_is_over(tmp_path, receiver):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            await store(hub, "bearing", shift())
            mute = await hub.database.write(
                outbox.add_mute, MuteRequest(session="bearing", duration="1h")
            )
            await store(hub, "bearing", shift(escalations=1))
            await drain(hub, courier)
            assert len(receiver.calls) == 1
            await hub.database.write(outbox.lift_mute, mute.id)
            for _ in range(2):
                await courier.review()
                await drain(hub, courier)

    asyncio.run(run())
    assert heard(receiver, "type") == [("alarm.opened",), ("alarm.escalated",)]


def test_a_backfill_notifies_nobody_but_a_live_device_with_a_wrong_clock_does(tmp_path, receiver):
    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            values = np.concatenate([HEALTHY, GAP, HEALTHY, GAP, GAP, GAP])[:, None]
            await hub.write([Batch("2018", {}, ("flow",), values, 1.52e9 + np.arange(len(values)))])
            await store(hub, "wrong clock", shift(1.52e9), patience=10)
            await store(hub, "buffered", shift(time.time() - 600))
            await courier.review()
            await drain(hub, courier)
            found, _ = await hub.database.read(
                listing.alarms_by_time, AlarmFilter(session="2018"), None, 9
            )
            assert {alarm.state for alarm in found} == {"open", "ended"}

    asyncio.run(run())
    assert sorted(heard(receiver, "session")) == [("buffered",), ("wrong clock",)]


def test_a_slow_sensors_silence_is_queued_once_and_its_end_waits_for_nothing(tmp_path, receiver):
    week = 7 * 86_400
    silence = Alarm.silence(["level"], 5, time.time() - 5 * week, time.time(), week)

    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            await store(hub, "well", silence, patience=5 * week)
            await courier.review()
            (message,) = await waiting(hub)
            assert message.due - message.queued < GIVE_UP_SECONDS / 2
            await hub.database.write(lambda c: c.execute(outbox.messages.update().values(due=0)))
            await store(hub, "well", silence.ended(5, time=time.time()), patience=5 * week)
            await drain(hub, courier)

    asyncio.run(run())
    assert heard(receiver, "type") == [("alarm.opened",), ("alarm.ended",)]


def test_what_the_second_release_queued_or_told_is_carried_on(tmp_path, receiver, url):
    def alarm(id, state):
        old = {"kind": "stuck", "channels": ["flow"], "severity": 0.5, "summary": "It is stuck."}
        old |= {"id": str(id), "session": "pump", "labels": {}, "state": state}
        return json.dumps(old | {"acknowledged": False, "muted": False}, separators=(",", ":"))

    engine = create_engine(store_url(url))
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "phasewatch.store:migrations")
        command.upgrade(config, "3")
        told = sql.text(
            "INSERT INTO told (alarm, target, opening) VALUES (:id, 'webhook', :opening)"
        )
        connection.execute(told, [{"id": str(n), "opening": alarm(n, "open")} for n in (1, 3, 5)])
        queued = [
            (1, "webhook", "open"),
            (2, "webhook", "ended"),
            (3, "", "ended"),
            (4, "", "open"),
        ]
        for id, target, state in queued:
            row = {"id": f"m{id}", "target": target, "alarm": str(id), "payload": alarm(id, state)}
            row |= {"attempts": 0, "queued": time.time(), "due": 0}
            connection.execute(outbox.messages.insert().values(row))
    engine.dispose()

    async def run():
        async with delivering(tmp_path, url, webhook=receiver.url) as (hub, courier):
            await hub.database.write(outbox.enqueue, [made_up(1, state="ended"), made_up(5)])
            await drain(hub, courier)

    asyncio.run(run())
    opened, ended = "alarm.opened", "alarm.ended"
    expected = [("1", opened), ("1", ended), ("2", ended), ("3", ended), ("4", opened)]
    assert sorted(heard(receiver, "id", "type"), key=lambda call: call[0]) == expected


async def handle_outage(hub, line):
    """Every kind of query that the list of alarms makes."""
    read, write = hub.database.read, hub.database.write
    mute = await write(outbox.add_mute, MuteRequest(labels={"site": "north"}, duration="1h"))
    await write(alarms.acknowledge, int(line.id), Remark(), True)
    lines, _ = await read(listing.alarms_by_attention, AlarmFilter(), 0, 9)
    assert [each.sessions for each in lines] == [1, 30]
    chosen = AlarmFilter(
        **{"text": "SILENT north", "label": ["plant=a"], "channel": "flow", "state": "open"},
        **{"since": 0, "until": 4e9, "min_severity": 0.5, "outage": line.outage},
        acknowledged=True,
    )
    first, total = await read(listing.alarms_by_time, chosen, None, 4)
    rest, _ = await read(listing.alarms_by_time, chosen, int(first[-1].id), 99)
    assert total == len({each.id for each in first + rest}) == 10 and first[0].muted
    assert [each.open for each in await read(listing.alarm_counts, chosen, 99)] == [1] * 10
    await write(outbox.lift_mute, mute.id)


def test_sessions_that_fall_silent_together_are_one_notification(tmp_path, receiver, url):
    now = time.time()

    def silence(since):
        return Alarm.silence(["flow"], 5, now - since, now, 1)

    async def run():
        webhook = f"{receiver.url}/all {receiver.url}/north label=site=north"
        async with delivering(tmp_path, url, webhook=webhook) as (hub, courier):
            sensors = {f"s{n}": silence(10 + n / 100) for n in range(30)}

            def work(connection, change):
                for n, (id, alarm) in enumerate(sensors.items()):
                    labels = {"plant": "a", "site": "south" if n % 3 else "north"}
                    catalogue.create_all(connection, [SessionOptions(id=id, labels=labels)], 99)
                    alarms.put(
                        connection, catalogue.find(connection, id), change(n, alarm), hub.limits
                    )

            await hub.database.write(work, lambda n, alarm: [alarm])
            await store(hub, "apart", silence(500))
            await drain(hub, courier)
            lines, total = await hub.database.read(listing.alarms_by_attention, AlarmFilter(), 0, 9)
            assert (total, sorted(line.sessions for line in lines)) == (2, [1, 30])
            await handle_outage(hub, max(lines, key=lambda line: line.sessions))
            await hub.database.write(work, lambda n, alarm: [alarm.ended(5, time=now)] * (n != 1))
            await drain(hub, courier)
            assert [c.path for c in receiver.calls if c.json["state"] == "ended"] == ["/north"]
            await store(hub, "s1", sensors["s1"].ended(5, time=now))
            await drain(hub, courier)

    asyncio.run(run())
    told = {(c.path, c.json["type"], c.json["sessions"]): c.json for c in receiver.calls}
    assert len(told) == len(receiver.calls) == 5
    opened, ended = told["/all", "alarm.opened", 30], told["/all", "alarm.ended", 30]
    assert opened["summary"].startswith("The rows of 30 sessions stopped together: s0, s1,")
    assert (opened["labels"], opened["id"]) == ({"plant": "a"}, ended["id"])
    assert told["/north", "alarm.opened", 10]["labels"] == {"plant": "a", "site": "north"}


def test_many_alarms_that_outlast_a_mute_are_all_queued(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(outbox, "ROUTING_BATCH", 4)

    async def run():
        async with delivering(tmp_path, webhook=receiver.url) as (hub, courier):
            request = MuteRequest(labels={"site": "north"}, duration="1h")
            mute = await hub.database.write(outbox.add_mute, request)
            for number in range(10):
                await store(hub, f"s{number}", shift(), site="north")
            await drain(hub, courier)
            await hub.database.write(outbox.lift_mute, mute.id)
            await courier.review()
            await drain(hub, courier)

    asyncio.run(run())
    assert sorted(heard(receiver, "session")) == [(f"s{number}",) for number in range(10)]


def test_a_brief_alarm_and_an_escalation_reach_alertmanagers_receiver(tmp_path, receiver):
    def alerts():
        every = (alert["labels"] for call in receiver.calls for alert in call.json["alerts"])
        return {(labels["session"], labels.get("escalation")) for labels in every}

    async def run():
        async with delivering(tmp_path, alertmanager=manager.url) as (hub, courier):
            await store(hub, "spike", shift(), shift().ended(9))
            await store(hub, "bearing", shift())
            await until(lambda: len(alerts()) == 2, courier.poll)
            await store(hub, "bearing", shift(escalations=1))
            await until(lambda: len(alerts()) == 3, courier.poll)

    with alertmanager(tmp_path, receiver.url) as manager:
        asyncio.run(run())
    assert alerts() == {("spike", None), ("bearing", None), ("bearing", "1")}


def test_labels_that_prometheus_cannot_spell_stay_apart():
    names = ["цех", "тип", "a.b", "a_b", "c.d", "kind", "label_kind"]
    spelt = label_names(dict(zip(names, names, strict=True)), ["kind"])
    assert list(spelt.values()) == names
    assert all(re.fullmatch("[a-zA-Z][a-zA-Z0-9_]*", name) for name in spelt)
    assert (spelt["a_b"], spelt["U__a_2e_b"], spelt["c_d"]) == ("a_b", "a.b", "c.d")


def sent_by_apprise(folder, monkeypatch, url, changes):
    """The bodies that Apprise would post to a service. None leaves the process."""
    posted = []

    def answer(_, request, **options):
        posted.append(request.body)
        response = requests.Response()
        response.status_code, response._content = 200, b"{}"
        return response

    async def run():
        async with delivering(folder, notify=url, gather=0.01) as (hub, courier):
            await hub.database.write(outbox.enqueue, changes)
            await drain(hub, courier)

    monkeypatch.setattr(requests.Session, "send", answer)
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *_, **__: None)
    asyncio.run(run())
    return posted


@pytest.mark.parametrize(
    ("url", "most"),
    [(f"discord://{'1' * 18}/{'t' * 64}", 2000), (f"pover://{'u' * 30}@{'t' * 30}", 1024)],
)
def test_a_burst_fits_the_service(tmp_path, monkeypatch, url, most):
    burst = [made_up(n, summary="Die Temperatur überstieg alles. " * 6) for n in range(12)]
    (body,) = sent_by_apprise(tmp_path, monkeypatch, url, burst)
    text = json.loads(body)["content"] if "discord" in url else parse_qs(body)["message"][0]
    assert most / 2 < len(text) <= most and text.endswith("more: https://pw.example/a/")


def test_a_pager_has_an_incident_for_each_alarm_which_its_ending_resolves(tmp_path, monkeypatch):
    changes = [made_up(1), made_up(2), made_up(1, escalations=2)]
    changes.append(made_up(1, escalations=2, state="ended", summary="It was stuck."))
    sent = map(json.loads, sent_by_apprise(tmp_path, monkeypatch, "pagerduty://key@api", changes))
    keys = {"trigger": [], "resolve": []}
    for event in sent:
        keys[event["event_action"]].append(event["dedup_key"])
    assert (len(keys["trigger"]), len(set(keys["trigger"])), len(keys["resolve"])) == (3, 3, 2)
    assert set(keys["resolve"]) < set(keys["trigger"])


def test_teams_gets_our_link_whole_and_none_from_a_name(tmp_path, monkeypatch):
    alarm = made_up(1, session="https://evil.example/x", summary="a_b at www.evil.example is 0.5")
    url = f"workflows://teams.example:443/{'a' * 32}/signature"
    (body,) = sent_by_apprise(tmp_path, monkeypatch, url, [alarm])
    card = json.loads(body)["attachments"][0]["content"]["body"]
    text = " ".join(part.get("text", "") for part in card)
    assert "[Open](https://pw.example/a/#/alarms/1)" in text and r"a\_b" in text and "0.5" in text
    assert "evil.example" not in text and text.count("://") == 1


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("http://127.0.0.1:eighty/secret", "port"),
        ("secret", "begins with its URL"),
        ("http://h/secret kind=odd", "the kinds are"),
        ("http://h/secret severity=2", "severity"),
        ("http://h/secret label=site", "label=NAME=VALUE"),
    ],
)
def test_a_target_that_could_never_work_is_refused_without_being_shown(setting, words):
    with pytest.raises(ValidationError, match=words) as refusal:
        Settings(webhook=setting)
    assert "secret" not in str(refusal.value)


def test_a_url_keeps_the_signs_that_a_shell_would_take():
    url = "slack://a'b\\c/#ops?x=y"
    assert [each.url for each in destinations(f"{url} label=u=http://x json://h")] == [
        url,
        "json://h",
    ]
