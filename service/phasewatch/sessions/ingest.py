"""Rows for many sessions in one commit, which is all that a connector needs."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from phasewatch.refusal import Refusal, cause, superseded
from phasewatch.sessions import cache
from phasewatch.sessions.cache import SessionCache
from phasewatch.sessions.cluster import Gone, Peers
from phasewatch.sessions.commit import Writer
from phasewatch.sessions.live import LiveSession
from phasewatch.sessions.session import Frame
from phasewatch.signals.samples import Floats
from phasewatch.store.options import SessionLimits, SessionOptions
from phasewatch.store.ownership import Claim
from phasewatch.threads import TimeSlice

CLAIMED_AT_ONCE = 100
FRAME_SAMPLES = 100_000
ATTEMPTS = 8  # at a session that keeps changing hands


class Batch(NamedTuple):
    id: str
    labels: Mapping[str, str]
    """Those of the session, should it be new."""
    channels: Sequence[str]
    values: Floats
    """Rows by these channels: finite, or NaN for a missing sample."""
    times: Floats | None


class Outcome(NamedTuple):
    taken: int = 0
    skipped: int = 0
    """Rows whose time is not after the session's last."""
    refusal: Refusal | None = None


class _Taken(NamedTuple):
    live: LiveSession
    stop: int
    outcome: Outcome


_Result = _Taken | Outcome | int | None
"""A number is the process that holds the session, and None asks for another attempt."""


class Batches:
    def __init__(
        self, cache: SessionCache, writer: Writer, peers: Peers, limits: SessionLimits
    ) -> None:
        self._cache, self._writer, self._peers = cache, writer, peers
        self._limits = limits

    async def write(self, batches: Sequence[Batch]) -> list[Outcome]:
        """Answers once the rows are on disk. Raises Refusal if the store is away."""
        outcomes: list[Outcome | None] = [None] * len(batches)
        for _ in range(ATTEMPTS):
            places = [place for place, outcome in enumerate(outcomes) if outcome is None]
            elsewhere = defaultdict(list)
            results = await self._store([batches[place] for place in places]) if places else []
            for place, result in zip(places, results, strict=True):
                if isinstance(result, int):
                    elsewhere[result].append(place)
                else:
                    outcomes[place] = result
            # Passing rows on is far cheaper than moving their sessions to and fro.
            asked = (self._forward(o, [batches[p] for p in ps]) for o, ps in elsewhere.items())
            for theirs, answers in zip(
                elsewhere.values(), await asyncio.gather(*asked), strict=True
            ):
                for place, answer in zip(theirs, answers, strict=True):
                    outcomes[place] = answer
        pairs = zip(outcomes, batches, strict=True)
        return [outcome or Outcome(refusal=superseded(batch.id)) for outcome, batch in pairs]

    async def write_forwarded(self, _: int, body: Any) -> list[Any]:
        batches = [
            Batch(id, labels, channels, np.array(values, float), times and np.array(times, float))
            for id, labels, channels, values, times in body
        ]
        return [
            [*result[:2], result.refusal and result.refusal.args]
            if isinstance(result, Outcome)
            else None
            for result in await self._store(batches)
        ]

    async def _forward(self, owner: int, batches: list[Batch]) -> list[Outcome | None]:
        body = [
            (id, dict(labels), channels, values.tolist(), None if times is None else times.tolist())
            for id, labels, channels, values, times in batches
        ]
        try:
            answers = await self._peers.ask(owner, "write", body)
        except Gone:
            return [None] * len(batches)
        return [
            each and Outcome(each[0], each[1], each[2] and Refusal(*each[2])) for each in answers
        ]

    async def _store(self, batches: Sequence[Batch]) -> list[Outcome | int | None]:
        cache, turns = self._cache, TimeSlice()
        results: list[_Result] = [None] * len(batches)
        absent: dict[str, list[int]] = defaultdict(list)
        for place, batch in enumerate(batches):
            live = cache.held(batch.id)
            usual = live and live.session.options.columns == tuple(batch.channels)
            # Several frames need the gate: were the session to leave between two, all would be
            # taken again, and rows without times cannot be told from new ones.
            usual = usual and batch.values.size <= FRAME_SAMPLES
            if not len(batch.values):
                results[place] = Outcome()
            elif live and usual and batch.id not in absent and batch.id not in cache.gates:
                results[place] = await self._take(live, batch.values, batch.times)
            else:
                absent[batch.id].append(place)
            if turns.over():
                await turns.pause()
        for group in self._groups(batches, absent, results):
            async with cache.gated(claim.id for claim in group):
                for claim, held in zip(group, await cache.claim(group), strict=True):
                    for place in absent[claim.id]:
                        if isinstance(held, LiveSession):
                            results[place] = await self._arrange_and_take(held, batches[place])
                        else:
                            results[place] = held if isinstance(held, int) else _refused(held)
        await self._writer.flush()
        if any(isinstance(result, _Taken) and result.outcome.skipped for result in results):
            await cache.forget_deleted()  # whose rows were not to be skipped
        return [_kept(result) if isinstance(result, _Taken) else result for result in results]

    def _groups(
        self, batches: Sequence[Batch], absent: dict[str, list[int]], results: list[_Result]
    ) -> Iterator[list[Claim]]:
        """Claims for the absent sessions, as many at a time as fit well in memory."""
        group: list[Claim] = []
        size = 0
        for id, places in absent.items():
            _, labels, channels, _, _ = batches[places[0]]
            try:
                options = SessionOptions(id=id, labels=dict(labels), channels=tuple(channels))
            except ValueError as error:
                for place in places:
                    results[place] = Outcome(refusal=Refusal("invalid", cause(error)))
                continue
            group.append(Claim(id=id, create=options))
            size += cache.size_of(options)
            if len(group) == CLAIMED_AT_ONCE or size > self._limits.memory / 4:
                yield group
                group, size = [], 0
        if group:
            yield group

    async def _arrange_and_take(self, live: LiveSession, batch: Batch) -> _Result:
        """Put the values in the session's order of columns, after adding those that it lacks."""
        session = live.session
        try:
            if new := tuple(name for name in batch.channels if name not in session.options.columns):
                channels = session.options.watched + new
                wider = SessionOptions(**dict(session.options) | {"channels": channels})
                await self._cache.make_room(batch.id, cache.size_of(wider))
                live.dismiss_producer(superseded(batch.id))  # whose rows would no longer fit
                async with live.paused():
                    session.add_channels(new)
                live.checkpoint()
        except ValueError as error:
            return Outcome(refusal=Refusal("invalid", cause(error)))
        except Refusal as refusal:
            return _refused(refusal)
        places = {name: place for place, name in enumerate(session.options.columns)}
        values = np.full((len(batch.values), len(places)), np.nan)
        values[:, [places[name] for name in batch.channels]] = batch.values
        return await self._take(live, values, batch.times)

    async def _take(self, live: LiveSession, values: Floats, times: Floats | None) -> _Result:
        session, given = live.session, len(values)
        step, taken = FRAME_SAMPLES // values.shape[1], 0
        try:
            for start in range(0, given, step):
                await live.room(None)
                if values.shape[1] != sum(session.tail.shape):
                    return None  # it has gained a channel meanwhile
                part = slice(start, start + step)
                frame = _fresh(values[part], times if times is None else times[part], live)
                if len(frame.values):
                    if live.producer or session.producer:
                        live.dismiss_producer(superseded(session.options.id))
                        live.name_producer(None)
                    await live.take(frame, None)
                    taken += len(frame.values)
        except Refusal as refusal:
            return None if refusal.code in ("superseded", "not_found") else _refused(refusal)
        live.used = monotonic()
        return _Taken(live, session.count, Outcome(taken, given - taken))


def _fresh(values: Floats, times: Floats | None, live: LiveSession) -> Frame:
    """The rows that are later than all before them, in the form that the kernels take."""
    if times is not None:
        last = live.session.dating.last
        last = -np.inf if last is None else last
        if len(times) > 1 or times[0] <= last:
            rising = times > np.maximum.accumulate(np.append(last, times[:-1]))
            values, times = values[rising], times[rising]
        times = times if times.flags.carray else times.copy()
    return Frame(values if values.flags.carray else values.copy(), times)


def _kept(taken: _Taken) -> Outcome | None:
    live = taken.live
    deleted = live.ending and live.ending.code == "not_found"
    return taken.outcome if live.session.durable >= taken.stop and not deleted else None


def _refused(refusal: Refusal) -> Outcome:
    """One session's trouble is its own outcome, but the store's is everyone's."""
    if refusal.code in ("store_unavailable", "outcome_unknown"):
        raise refusal
    return Outcome(refusal=refusal)
