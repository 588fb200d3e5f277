"""How rows get into sessions: a connector's batches for many at once, and one posted frame."""

import asyncio
import time
import zlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from phasewatch.pool import TimeSlice
from phasewatch.refusal import Refusal, invalid, superseded
from phasewatch.sessions import feed
from phasewatch.sessions.amend import Amender
from phasewatch.sessions.cache import SessionCache, size_of
from phasewatch.sessions.cluster import Peers
from phasewatch.sessions.commit import Writer
from phasewatch.sessions.deferred import Deferred
from phasewatch.sessions.live import FRAME_SAMPLES, LiveSession
from phasewatch.sessions.session import Frame, unseen
from phasewatch.signals.samples import Floats
from phasewatch.store import catalogue, claims
from phasewatch.store.claims import Claim, Elsewhere
from phasewatch.store.database import Database
from phasewatch.store.history import StoredSession
from phasewatch.store.log import Rows
from phasewatch.store.saved import Unstored
from phasewatch.store.schemas import SessionLimits, SessionOptions

CLAIMED_AT_ONCE = 100
PARKED_FROM, PARKED_AT_ONCE = 8, 1_000  # sessions of one request that are not in memory
# Rows are deferred so that about this many sessions a second take theirs, but for no longer.
TURNS_A_SECOND, LONGEST_DEFERRAL = 1_000, 10.0

Parser = Callable[[SessionOptions], Frame]
Reader = Callable[[Callable[[StoredSession], Any]], Awaitable[Any]]


class Batch(NamedTuple):
    id: str
    labels: Mapping[str, str]
    """Those of the session, should it be new."""
    channels: Sequence[str]
    values: Floats
    """Rows by these channels, in the order in which they came: finite, or NaN for missing."""
    times: Floats | None


class Outcome(NamedTuple):
    """What became of a batch's rows."""

    taken: int = 0
    """Stored, late or not."""
    repeated: int = 0
    refusal: Refusal | None = None
    refused: Sequence[int] | None = None
    """The positions of the rows that had a field refused, unless the refusal is of all."""


class Posted(NamedTuple):
    start: int
    predictions: Floats
    stored: int
    options: SessionOptions


class _Untimed(NamedTuple):
    """Rows that a session took with no times, by which they could be known if they came again."""

    digest: int
    key: int
    reach: int


_Receipt = tuple[LiveSession | Deferred, int, Outcome]
"""An outcome that holds once the first `has_stored` the second."""
_Result = Outcome | Elsewhere | None
"""None asks for another attempt."""
_taken = lru_cache(256)(Outcome)


class _Write:
    """The batches of one call, and what has become of them so far."""

    def __init__(self, batches: Sequence[Batch], untimed: dict[str, _Untimed]) -> None:
        self.batches, self.untimed = batches, untimed
        self.results: list[_Result] = [None] * len(batches)
        self.receipts: dict[int, _Receipt] = {}
        self.gated: dict[str, list[int]] = defaultdict(list)
        """The places of those whose sessions have to be claimed."""


class Ingest:
    def __init__(
        self,
        database: Database,
        cache: SessionCache,
        writer: Writer,
        peers: Peers,
        amender: Amender,
        limits: SessionLimits,
    ) -> None:
        self.profile: Callable[[SessionOptions], SessionOptions] = lambda options: options
        """Has the last word on the options of a session that a connector creates or widens."""
        self._cache, self._writer, self._peers = cache, writer, peers
        self._database, self._amender, self._limits = database, amender, limits
        self._unanswered: dict[str, _Untimed] = {}
        """Those whose write then failed."""

    async def write(self, batches: Sequence[Batch], resent: bool) -> list[Outcome]:
        """Answers once the rows are on disk. Raises Refusal if the store is away.

        `resent` is whether a sender that is refused sends the same batches again.
        """
        untimed: dict[str, _Untimed] = {}
        try:
            # Passing rows on is far cheaper than moving their sessions to and fro.
            here = partial(self._store, untimed=untimed)
            answers = await self._peers.wherever("write", batches, here, _batch_to_json)
        except BaseException:
            if resent:
                self._unanswered |= untimed
            raise
        return [
            answer if isinstance(answer, Outcome) else _outcome_from_json(answer, batch)
            for answer, batch in zip(answers, batches, strict=True)
        ]

    async def write_forwarded(self, _: int, body: Any) -> list[Any]:
        batches = [
            Batch(id, labels, channels, np.array(values, float), times and np.array(times, float))
            for id, labels, channels, values, times in body
        ]
        return [
            [*result[:2], result.refusal and result.refusal.args, result.refused]
            if isinstance(result, Outcome)
            else None
            for result in await self._store(batches, {})
        ]

    async def count(self, counts: Sequence[Unstored]) -> None:
        """Show in these sessions what was not stored, wherever they are held."""
        await self._peers.wherever("count", counts, self._count, list)

    async def count_forwarded(self, _: int, body: Any) -> list[bool | None]:
        results = await self._count([Unstored(*each) for each in body])
        return [result is True or None for result in results]

    async def _count(self, counts: Sequence[Unstored]) -> list[Elsewhere | bool]:
        absent, results = [], dict[Unstored, Elsewhere | bool]()
        for each in counts:
            if live := self._cache.held(each.id):
                live.session.order.intake.count(each)
                if each.refused:
                    live.checkpoint()
            else:
                absent.append(each)
        for first in range(0, len(absent), PARKED_AT_ONCE):
            some = absent[first : first + PARKED_AT_ONCE]
            found = await self._database.write(claims.count_unstored, self._peers.me, some)
            results |= zip(some, found, strict=True)
        return [results.get(each, True) for each in counts]

    async def post(self, id: str, parse: Parser, read: Reader) -> Posted:
        """A frame is stored or leaves no trace. With no new row it leaves the producer alone."""
        try:
            async with self._cache.gate(id):
                live = await self._cache.claim_one(claim := Claim(id=id))
                if isinstance(live, Elsewhere):
                    if unmoved := await read(partial(_vet, parse)):
                        return Posted(*unmoved)
                    live = await self._cache.own(claim)
                session, frame = live.session, parse(live.session.options)
                await feed.stop_waiting(live, everything=True)
                if not await live.vet(frame):
                    await self._writer.flush()
                    return _nothing(session.options, session.durable, session.stored)
                start, predictions = await live.post(frame)
        except asyncio.CancelledError:  # by uvicorn, which would answer with a bare 500
            raise Refusal("stopping", "the server is shutting down; send this again") from None
        if session.stored < (stop := start + len(predictions)):
            # The rows are safe, and `stored` is true.
            with suppress(Refusal, asyncio.CancelledError):
                await live.judged(stop)
                await self._writer.flush()
        return Posted(start, predictions, session.stored, session.options)

    async def _store(self, batches: Sequence[Batch], untimed: dict[str, _Untimed]) -> list[_Result]:
        cache, write = self._cache, _Write(batches, untimed)
        await self._take_held(write)
        if len(write.gated) >= PARKED_FROM:
            await self._park(write)
        for group in self._groups(write):
            # A receipt holds its session in memory, so none is kept while others are loaded.
            if any(claim.create for claim in group):
                await self._redeem(write)
            async with cache.gated(claim.id for claim in group):
                for claim, held in zip(group, await cache.claim(group), strict=True):
                    for place in write.gated[claim.id]:
                        if isinstance(held, LiveSession):
                            await self._widen(held, write, place)
                        else:
                            away = held if isinstance(held, Elsewhere) else _refused(held)
                            write.results[place] = away
        await self._redeem(write)
        return write.results

    async def _take_held(self, write: _Write) -> None:
        """Give their rows to the sessions at hand, each in the cheapest way that it allows."""
        cache, writer, time_slice = self._cache, self._writer, TimeSlice()
        gated, receipts, now = write.gated, write.receipts, time.time()
        fleet = max(len(cache.live), len(cache.deferred))
        patience = min(fleet // TURNS_A_SECOND, LONGEST_DEFERRAL, self._limits.silence)
        for place, (id, _, channels, values, times) in enumerate(write.batches):
            if time_slice.over():
                await time_slice.pause()
            if not (count := len(values)):
                write.results[place] = Outcome()
                continue
            if id in gated or id in cache.gates:
                gated[id].append(place)
                continue
            if times is not None and (waiting := cache.deferred.get(id)) and not writer.failure:
                mark = waiting.add(values, times, now) if channels == waiting.columns else 0
                if mark:
                    writer.defer(waiting)
                    receipts[place] = waiting, mark, _taken(count)
                    continue
            live = cache.held(id)
            if live and times is not None and channels == live.session.columns:
                if (mark := live.defer(values, times, now, patience)) and live.deferred:
                    receipts[place] = live.deferred, mark, _taken(count)
                    continue
                if live.write_at_once(values, times, now):
                    receipts[place] = live, live.session.writes, _taken(count)
                    continue
            # Several frames need the gate: were the session to leave between two, all would be
            # taken again, and rows without times cannot be told from new ones.
            one_frame = live and count * len(live.session.columns) <= FRAME_SAMPLES
            if live and one_frame and not _lacking(live, channels):
                await self._take(live, write, place, write.batches[place])
            else:
                gated[id].append(place)

    async def _park(self, write: _Write) -> None:
        """A fleet takes a while to load after a restart, for which its rows must not be held up."""
        cache, batches, gated = self._cache, write.batches, write.gated
        ids = [id for id in gated if id not in cache.live and len(gated[id]) == 1]
        for first in range(0, len(ids), PARKED_AT_ONCE):
            async with cache.gated(some := ids[first : first + PARKED_AT_ONCE]):
                offers = {
                    id: (batch.channels, Rows.of(batch.times, batch.values))
                    for id in some
                    if id not in cache.live and (batch := batches[gated[id][0]]).times is not None
                }
                for id, parked in (await self._writer.park(offers) if offers else {}).items():
                    cache.deferred.setdefault(id, parked)
                    (place,) = gated.pop(id)
                    write.results[place] = Outcome(len(batches[place].values))

    async def _redeem(self, write: _Write) -> None:
        """Commit, and turn each receipt into its outcome, or into another attempt."""
        if write.receipts:
            await self._writer.flush()
        receipts, results = write.receipts.items(), write.results
        if any(outcome.repeated or not of.has_stored(n) for _, (of, n, outcome) in receipts):
            await self._cache.forget_deleted()  # whose rows were no repeats, and are not stored
        for place, (holder, mark, outcome) in receipts:
            results[place] = outcome if holder.has_stored(mark) else None
        write.receipts.clear()

    def _groups(self, write: _Write) -> Iterator[list[Claim]]:
        """Claims for the gated sessions, as many at a time as fit well in memory."""
        group: list[Claim] = []
        size = 0
        for id, places in write.gated.items():
            _, labels, channels, _, _ = write.batches[places[0]]
            if live := self._cache.held(id):
                claim, options = Claim(id=id), live.session.options
            else:
                try:
                    options = SessionOptions(id=id, labels=dict(labels), channels=tuple(channels))
                    claim = Claim(id=id, create=(options := self.profile(options)))
                except ValueError as error:
                    for place in places:
                        write.results[place] = Outcome(refusal=invalid(error))
                    continue
            group.append(claim)
            size += size_of(options)
            if len(group) == CLAIMED_AT_ONCE or size > self._limits.memory / 8:
                yield group
                group, size = [], 0
        if group:
            yield group

    async def _widen(self, live: LiveSession, write: _Write, place: int) -> None:
        """Add the channels that the session lacks. One that it cannot have costs no other."""
        batch, refusal = write.batches[place], None
        new = _lacking(live, batch.channels)
        for names in [new, *([name] for name in new if len(new) > 1)] if new else []:
            if not _lacking(live, names):
                continue
            try:
                await self._add_channels(live, tuple(names))
            except Refusal as error:
                if error.code not in ("invalid", "too_many_sessions"):
                    write.results[place] = _refused(error)
                    return
                words = f"the field {names[-1][:80]!r} is not stored: {error}"
                refusal = Refusal(error.code, words)
        if refusal is None or not _lacking(live, batch.channels):
            return await self._take(live, write, place, batch)
        kept = np.array([name in live.session.columns for name in batch.channels])
        given = ~np.isnan(batch.values)
        refused, rows = np.flatnonzero(given[:, ~kept].any(axis=1)), given[:, kept].any(axis=1)
        live.count_refused(len(refused), refusal)
        times = None if batch.times is None else batch.times[rows]
        batch = batch._replace(values=batch.values[rows], times=times)
        await self._take(live, write, place, batch, refusal, refused.tolist())

    async def _add_channels(self, live: LiveSession, names: tuple[str, ...]) -> None:
        options = live.session.options
        # Profiles go by the labels, which any process may have changed since it was loaded.
        labels = catalogue.options_of(await self._database.read(catalogue.find, options.id)).labels
        try:
            changes = {"channels": options.watched + names, "labels": labels}
            wider = SessionOptions(**dict(options) | changes)
            wanted = self.profile(wider)
        except ValueError as error:
            raise invalid(error) from None
        if wanted != wider:
            return await self._amender.change(live, wanted)
        await self._cache.make_room(options.id, size_of(wider))
        await live.add_channels(names)

    async def _take(
        self,
        live: LiveSession,
        write: _Write,
        place: int,
        batch: Batch,
        refusal: Refusal | None = None,
        refused: Sequence[int] | None = None,
    ) -> None:
        """`refusal` and `refused` are for fields that were taken out of the batch."""
        session, (id, _, channels, values, times) = live.session, batch
        given, before = len(values), session.order.intake.repeated
        digest = 0 if times is not None else zlib.crc32(values.tobytes() + repr(channels).encode())
        earlier = self._unanswered.pop(id, None) if times is None else None
        try:
            if earlier and earlier[:2] == (digest, live.key) and earlier.reach <= session.reach:
                session.order.intake.repeated += given
                session.order.intake.cause = "rows without times came again after a refusal"
            elif given:
                await feed.write(live, channels, values, times)
        except Refusal as error:
            if error.code == "invalid":
                live.count_refused(given, error)
            if earlier:
                self._unanswered[id] = earlier
            write.results[place] = _refused(error)
            return
        if times is None:
            write.untimed[id] = _Untimed(digest, live.key, session.reach)
        live.used, repeated = time.monotonic(), session.order.intake.repeated - before
        outcome = Outcome(max(0, given - repeated), repeated, refusal, refused)
        write.receipts[place] = live, session.writes, outcome


def _lacking(live: LiveSession, names: Sequence[str]) -> list[str]:
    columns = set(live.session.columns)
    return [name for name in names if name not in columns]


def _refused(refusal: Refusal) -> Outcome | None:
    """One session's trouble is its own outcome, but the store's is everyone's."""
    if refusal.code in ("store_unavailable", "outcome_unknown"):
        raise refusal
    return None if refusal.code in ("superseded", "not_found") else Outcome(refusal=refusal)


def _batch_to_json(batch: Batch) -> Any:
    id, labels, channels, values, times = batch
    return id, dict(labels), channels, values.tolist(), None if times is None else times.tolist()


def _outcome_from_json(answer: Any, batch: Batch) -> Outcome:
    if answer is None:
        return Outcome(refusal=superseded(batch.id))
    taken, repeated, refusal, refused = answer
    return Outcome(taken, repeated, refusal and Refusal(*refusal), refused)


def _vet(parse: Parser, stored: StoredSession) -> Posted | None:
    """The answer to a frame that need not take the session from another process."""
    frame, last = parse(stored.options), stored.last_time
    # Only the owner can tell whether a clock went back, but these are plainly a repeat.
    again = frame.times is not None and last in frame.times
    values, _ = unseen(frame, stored.count, last if again else None)
    return None if len(values) else _nothing(stored.options, stored.count, stored.settled)


def _nothing(options: SessionOptions, count: int, stored: int) -> Posted:
    return Posted(count, np.empty((0, len(options.watched), 4)), stored, options)
