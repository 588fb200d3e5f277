"""Rows from an MQTT 5 broker: a topic is a session, and a message is acknowledged once stored.

One process of all replicas subscribes at a time, under a client id that they share. So the broker
keeps what is unacknowledged for the next, and a topic's messages stay in order, which a shared
subscription would not promise.
"""

import asyncio
import logging
import ssl
import time
import zlib
from collections import deque
from collections.abc import Awaitable, Callable
from itertools import combinations, zip_longest
from secrets import token_hex
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from aiomqtt import Client, MqttError, ProtocolVersion, Topic, Wildcard
from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from phasewatch import metrics
from phasewatch.connectors.inputs import payloads
from phasewatch.connectors.inputs.points import Places, Point, Points, complain
from phasewatch.connectors.inputs.series import Key, Series, SeriesIndex, session_id
from phasewatch.connectors.options import BadSetting, ConnectorOptions, words
from phasewatch.pool import TimeSlice
from phasewatch.refusal import Refusal
from phasewatch.sessions.hub import Hub
from phasewatch.store import replicas
from phasewatch.store.history import StoredSession

logger = logging.getLogger(__name__)

SOURCE = "mqtt"
PORTS = {"mqtt": 1883, "mqtts": 8883}
RETRY_SECONDS = 1
LEASE_SECONDS = 5
KEPT_BY_BROKER_SECONDS = 7 * 86_400
IN_FLIGHT = 2_000
BATCH_BYTES = 4 * 2**20
# Only messages of QoS 0 are dropped past this, and their senders have allowed it.
MAX_QUEUED_BYTES = 64 * 2**20
MESSAGE_BYTES = 500  # beside its payload
# Acknowledgements can be lost with the connection for this many commits.
COMMITS_IN_DOUBT = 2


class Receipts:
    """Which messages are stored already, for those that have no time to tell a repeat by.

    A broker sends again what was stored but not yet acknowledged. So before each commit, the
    receipts of its messages are recorded with the time. If the process then dies, its successor
    learns from each session's last arrival whether that commit reached it.
    """

    def __init__(self, stored: list[int], save: Callable[[Any], Awaitable[None]]) -> None:
        self._recovered = set(stored)
        self._stored = deque([stored], COMMITS_IN_DOUBT)
        self._pending: dict[Key, list[int]] = {}
        self._save = save

    @classmethod
    async def recovered(cls, hub: Hub, notes: Any, save: Callable[[Any], Awaitable[None]]) -> Self:
        if not notes:
            return cls([], save)
        await hub.writer.flush()  # the rows of a commit that failed are kept for the next
        stored = notes["stored"]
        for id, receipts in notes["pending"].items():
            if await _last_arrival(hub, id) >= notes["time"]:
                stored += receipts
        await save({"stored": stored, "pending": {}})
        return cls(stored, save)

    def __contains__(self, receipt: int) -> bool:
        """Only what an earlier connection brought can come again."""
        return receipt in self._recovered

    def add(self, series: Key, receipt: int) -> None:
        self._pending.setdefault(series, []).append(receipt)

    async def record(self, places: Places) -> None:
        """Before each commit, and only once the one before has succeeded."""
        pending: dict[str, list[int]] = {}
        for key, receipts in self._pending.items():
            if isinstance(place := places.get(key), Series):
                pending.setdefault(place.id, []).extend(receipts)
        self._pending = {}
        if pending:
            stored = [receipt for commit in self._stored for receipt in commit]
            await self._save({"stored": stored, "pending": pending, "time": time.time()})
            self._stored.append([receipt for each in pending.values() for receipt in each])


async def _last_arrival(hub: Hub, id: str) -> float:
    try:
        return await hub.read(id, _arrival)
    except Refusal as refusal:
        if refusal.code in ("not_found", "session_damaged"):
            return 0.0
        raise


def _arrival(stored: StoredSession) -> float:
    """A session also counts as updated when it is created, and only some times are arrivals."""
    if stored.last_time is None:
        return 0.0
    updated = max(stored.row.updated, stored.recent.arrived)
    clocked = stored.options.rate or stored.row.timed_from is not None
    return updated if clocked else min(updated, stored.last_time)


class Mqtt:
    def __init__(self, options: ConnectorOptions) -> None:
        try:
            self._url = url = urlsplit(options.mqtt)
            self._address = url.hostname or "", url.port or PORTS[url.scheme]
            if url.scheme not in PORTS or not url.hostname or url.path.strip("/"):
                raise ValueError
        except (ValueError, KeyError):
            raise BadSetting("--mqtt is mqtt://HOST:PORT or mqtts://USER:PASSWORD@HOST") from None
        try:
            self._filters = [Wildcard(each).value for each in words(options.mqtt_topics)]
        except ValueError as error:
            raise BadSetting(f"--mqtt-topics: {error}") from None
        if not self._filters or any(each.startswith("$share/") for each in self._filters):
            raise BadSetting("--mqtt-topics takes filters such as plant/#, and no shared ones")
        for one, other in combinations(self._filters, 2):
            if _overlap(one, other):
                raise BadSetting(f"--mqtt-topics: {one} and {other} would bring a message twice")
        self._holder = token_hex(6)
        self._trouble = ""

    async def run(self, hub: Hub) -> None:
        while True:
            try:
                if lease := await hub.database.write(
                    replicas.hold_lease, SOURCE, self._holder, LEASE_SECONDS
                ):
                    await self._follow(hub, lease)
            except (MqttError, Refusal) as error:
                if (trouble := str(error)) != self._trouble:
                    logger.warning("MQTT is interrupted; trying again", extra={"cause": trouble})
                self._trouble = trouble
            except Exception:
                logger.exception("MQTT failed; trying again")
            _heed_cancellation()
            await asyncio.sleep(RETRY_SECONDS)

    async def _follow(self, hub: Hub, lease: dict[str, Any]) -> None:
        async def renew(**notes: Any) -> None:
            terms = SOURCE, self._holder, LEASE_SECONDS
            if not await hub.database.write(replicas.hold_lease, *terms, **notes):
                raise Refusal("superseded", "another process has taken over the subscription")

        async def keep_lease() -> None:
            while True:
                await asyncio.sleep(LEASE_SECONDS / 3)
                await renew()

        index = SeriesIndex(hub)
        receipts = await Receipts.recovered(
            hub, lease.get("receipts"), lambda notes: renew(receipts=notes)
        )
        async with self._client(lease["identity"]) as client:
            await self._subscribe(client, lease.get("filters", []))
            _heed_cancellation()
            await renew(filters=self._filters)
            # These end only by failing. They wait for a write to finish, so its outcome is known.
            guards = [
                asyncio.ensure_future(each) for each in (keep_lease(), anext(client.messages))
            ]
            for guard in guards:
                guard.add_done_callback(client.wake)
            try:
                with metrics.BROKERS.track_inprogress():
                    while not any(guard.done() for guard in guards):
                        if messages := await client.take():
                            await self._store(index, messages, receipts)
                            client.acknowledge(messages)
                await asyncio.gather(*guards)
            finally:
                for guard in guards:
                    guard.cancel()

    def _client(self, identity: str) -> "_Client":
        url = self._url
        terms = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        terms.SessionExpiryInterval, terms.ReceiveMaximum = KEPT_BY_BROKER_SECONDS, IN_FLIGHT
        return _Client(
            *self._address,
            username=url.username and unquote(url.username),
            password=url.password and unquote(url.password),
            tls_context=ssl.create_default_context() if url.scheme == "mqtts" else None,
            identifier=f"phasewatch{identity}",
            protocol=ProtocolVersion.V5,
            clean_start=False,
            keepalive=15,
            properties=terms,
        )

    async def _subscribe(self, client: Client, earlier: list[str]) -> None:
        # A retained message is old, and would come again at each connection.
        terms = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        answers: Any = await client.subscribe([(each, terms) for each in self._filters])
        for wanted, answer in zip(self._filters, answers, strict=True):
            if answer.is_failure:
                raise MqttError(f"the broker refuses the filter {wanted}: {answer}")
        if stale := [each for each in earlier if each not in self._filters]:
            await client.unsubscribe(stale)
        logger.info("subscribed by MQTT", extra={"filters": self._filters})
        self._trouble = ""

    async def _store(
        self, index: SeriesIndex, messages: list[MQTTMessage], receipts: Receipts
    ) -> None:
        points, time_slice = Points(SOURCE), TimeSlice()
        for number, message in enumerate(messages):
            if time_slice.over():
                await time_slice.pause()
            for point in _unless_repeated(message, self._read(message, points), receipts):
                points.add(number, point)
        await asyncio.to_thread(points.gather)
        places = await points.place(index)
        await receipts.record(places)
        refused = await points.write(index, places, resent=False)  # the receipts see to that
        for number, (_, refusal) in refused.items():
            complain("an MQTT message was refused", messages[number].topic, cause=str(refusal))

    def _read(self, message: MQTTMessage, gathered: Points) -> list[Point]:
        topic = message.topic
        if payloads.is_housekeeping(topic) and not self._asks_for(topic):
            logger.debug("an MQTT topic of settings is ignored", extra={"series": topic})
            return []
        points, trouble = payloads.parse(topic, bytes(message.payload))
        if trouble:
            metrics.BAD_MESSAGES.labels(SOURCE).inc()
            complain("an MQTT message was passed over", topic, cause=trouble)
            gathered.add_malformed(Series(session_id(topic), {}), trouble)
        return points

    def _asks_for(self, topic: str) -> bool:
        """Whether a filter spells out its last level."""
        return any(each[-1] not in "#+" and Topic(topic).matches(each) for each in self._filters)


def _heed_cancellation() -> None:
    """aiomqtt can lose one: to a failed disconnection, or in the `wait_for` of Python 3.11."""
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError


def _overlap(one: str, other: str) -> bool:
    """Whether a topic can match both filters. Wildcards pass over the topics that begin with $."""
    if one.startswith("$") != other.startswith("$"):
        return False
    for levels in zip_longest(one.split("/"), other.split("/")):
        if "#" in levels:
            return True
        if None in levels or (levels[0] != levels[1] and "+" not in levels):
            return False
    return True


def _unless_repeated(message: MQTTMessage, points: list[Point], receipts: Receipts) -> list[Point]:
    if not message.qos or all(point.time is not None for point in points):
        return points
    mark = zlib.crc32(message.payload, zlib.crc32(f"{message.mid} {message.topic}".encode()))
    keys = dict.fromkeys((point.series.id, point.series.origin) for point in points)
    # Each session has a receipt of its own, since a commit can reach some and not others.
    marks = {key: mark + place for place, key in enumerate(keys)}
    fresh = {key: each for key, each in marks.items() if not (message.dup and each in receipts)}
    for key, receipt in fresh.items():
        receipts.add(key, receipt)
    kept = [point for point in points if (point.series.id, point.series.origin) in fresh]
    metrics.ROWS.labels(SOURCE, "skipped").inc(len(points) - len(kept))
    return kept


class _Client(Client):
    """aiomqtt 2 acknowledges on arrival and drops the DUP flag, so messages are taken from Paho."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._client.manual_ack_set(True)
        self._client.on_message = self._keep
        self._kept: deque[MQTTMessage] = deque()
        self._kept_bytes = 0
        self._any_kept = asyncio.Event()

    async def take(self) -> list[MQTTMessage]:
        await self._any_kept.wait()
        messages, floor = [], max(0, self._kept_bytes - BATCH_BYTES)
        while self._kept_bytes > floor:
            messages.append(self._kept.popleft())
            self._kept_bytes -= MESSAGE_BYTES + len(messages[-1].payload)
        if not self._kept:
            self._any_kept.clear()
        return messages

    def wake(self, _: object) -> None:
        """Have `take` return, with or without messages."""
        self._any_kept.set()

    def acknowledge(self, messages: list[MQTTMessage]) -> None:
        for message in messages:
            self._client.ack(message.mid, message.qos)

    def _keep(self, _: object, __: object, message: MQTTMessage) -> None:
        message.payload = message.payload[: payloads.MAX_PAYLOAD + 1]
        if message.qos or self._kept_bytes < MAX_QUEUED_BYTES:
            self._kept.append(message)
            self._kept_bytes += MESSAGE_BYTES + len(message.payload)
            self._any_kept.set()
        else:
            metrics.BAD_MESSAGES.labels(SOURCE).inc()
