"""Transactions, on threads of their own, whose callers always learn what became of them."""

import asyncio
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from platformdirs import user_data_path
from sqlalchemy import URL, Connection, inspect, make_url
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from phasewatch.refusal import Code, Refusal
from phasewatch.store import metrics
from phasewatch.store.postgresql import PostgreSQL
from phasewatch.store.sqlite import SQLite
from phasewatch.store.threads import Threads

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Work = Callable[Concatenate[Connection, Arguments], Result]

PATIENCE_SECONDS = 30
READERS = 4
BACKENDS: dict[str, type[SQLite | PostgreSQL]] = {"sqlite": SQLite, "postgresql": PostgreSQL}
_AWAY = (DBAPIError, PoolTimeout, OSError)


def store_url(given: str | None) -> URL:
    """Parse the operator's URL; by default, a file in the user's data folder."""
    if given is None:
        path = user_data_path("phasewatch", appauthor=False) / "phasewatch.db"
        return URL.create("sqlite", database=str(path))
    url = make_url(given)
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() not in BACKENDS:
        raise ValueError("the store must be SQLite or PostgreSQL")
    if url.get_backend_name() == "sqlite":
        if not url.database or url.database == ":memory:":
            raise ValueError("SQLite needs a file, as in sqlite:///phasewatch.db")
        url = url.set(database=str(Path(url.database).expanduser()))
    return url


class Database:
    """A reader sees one moment throughout. A writer locks what it reads before it decides."""

    def __init__(self, url: URL) -> None:
        self.write_failed = False
        """Whether the latest write found the store unavailable."""
        self.working_since = time.monotonic()
        self._backend = backend = BACKENDS[url.get_backend_name()](url, 2 * READERS + 1)
        self._readers = Threads("store-read", READERS)
        self._writers = Threads("store-write", backend.writers)
        self._urgent = Threads("store-pulse", 1) if backend.writers > 1 else self._writers

    def migrate(self) -> None:
        """Create or upgrade the tables, all or nothing. Raises ValueError for another's tables."""
        from alembic import command  # slow to import, and workers do not need it
        from alembic.config import Config

        with self._backend.writing() as connection:
            self._backend.prepare(connection)
            tables = set(inspect(connection).get_table_names())
            if tables & {"alembic_version", "sessions"} and not tables >= {"facts", "chunks"}:
                raise ValueError("it holds another program's tables; give phasewatch its own")
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", f"{__package__}:migrations")
            command.upgrade(config, "head")

    def read_here(
        self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """`read` on the caller's thread, for work so long that others must not queue behind it."""
        try:
            with self._backend.reading() as connection:
                return work(connection, *args, **kwargs)
        except _AWAY as error:
            raise self._refusal("store_unavailable", error) from error

    async def read(
        self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await self._readers.run(lambda: self.read_here(work, *args, **kwargs))
        except TimeoutError as error:
            raise self._refusal("store_unavailable", error) from error

    async def write(
        self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Refuses with `store_unavailable` only if the work is not committed and never will be."""
        return await self._write(self._writers, _call, lambda c: work(c, *args, **kwargs))

    async def write_urgently(
        self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """`write`, ahead of those that wait for locked rows."""
        return await self._write(self._urgent, _call, lambda c: work(c, *args, **kwargs))

    async def erase(
        self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """`write` for work that deletes: it succeeds on a full disk, and gives the space back."""
        erase = self._backend.erase
        return await self._write(self._writers, erase, lambda c: work(c, *args, **kwargs))

    def close(self) -> None:
        for threads in (self._readers, self._writers, self._urgent):
            threads.close()
        self._backend.engine.dispose()

    async def _write(
        self,
        threads: Threads,
        run: Callable[[Callable[[], Result]], Result],
        work: Callable[[Connection], Result],
    ) -> Result:
        # Taken by the thread in order to commit, or by the caller in order to give up.
        decision = threading.RLock()

        def transaction() -> Result:
            with self._backend.writing() as connection:
                result = work(connection)
                if not decision.acquire(blocking=False):
                    raise TimeoutError
                return result

        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                result = await threads.run(partial(run, transaction))
        except IntegrityError:
            raise
        except _AWAY as error:
            self.write_failed = True
            failed = decision.acquire(blocking=False) or self._backend.surely_failed(error)
            code: Code = "store_unavailable" if failed else "outcome_unknown"
            raise self._refusal(code, error) from error
        except asyncio.CancelledError:
            decision.acquire(blocking=False)
            raise
        self.write_failed = False
        return result

    def _refusal(self, code: Code, error: BaseException) -> Refusal:
        metrics.STORE_FAILURES.inc()
        self.working_since = time.monotonic()
        said = getattr(error, "orig", None) or getattr(error, "strerror", None) or ""
        cause = str(said).partition("\n")[0] or "it does not answer"
        if code == "outcome_unknown":
            return Refusal(code, f"the store did not confirm the change: {cause}")
        return Refusal(code, f"the store is unavailable: {cause}")


def _call(transaction: Callable[[], Result]) -> Result:
    return transaction()
