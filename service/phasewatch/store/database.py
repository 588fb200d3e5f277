"""Transactions on SQLite or PostgreSQL, whose callers always learn what became of them."""

import asyncio
import os
import shutil
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Concatenate, ParamSpec, TypeVar

from platformdirs import user_data_path
from sqlalchemy import URL, Connection, create_engine, event, func, inspect, make_url, select
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from phasewatch import metrics
from phasewatch.pool import Threads
from phasewatch.refusal import Code, Refusal

Result = TypeVar("Result")

POLL_SECONDS = 0.002

if sys.platform == "win32":
    import msvcrt

    def _set(descriptor: int, held: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set(descriptor: int, held: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)


class FileLock:
    """For one thread of a process at a time. The system releases it if the process dies."""

    def __init__(self, path: Path, patience: float) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, self._descriptor)
        self._patience = patience

    @contextmanager
    def held(self) -> Iterator[None]:
        """Raises TimeoutError if another process keeps it."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                _set(self._descriptor, True)
                break
            except (BlockingIOError, PermissionError):
                if time.monotonic() > deadline:
                    raise TimeoutError from None
                time.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            _set(self._descriptor, False)


BUSY_SECONDS = 5
# Deleting has to write before it frees anything, so this much of the disk is kept back for it.
RESERVE_BYTES = 6 * 2**20
FREED_AT_ONCE = 256  # pages, so that giving space back needs little of it
# A file of 0.1.0 cannot shrink until it is rewritten, which is done once it holds this little.
REWRITTEN_BYTES = 256 * 2**20


class SQLite:
    writers = 1  # a queue is quicker than polling for the lock

    def __init__(self, url: URL, connections: int) -> None:
        # The store holds people's signals and the token.
        self._path = path = Path(url.database or "")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        self._reserve = Path(f"{path}-reserve")
        # Before 3.51.3, a checkpoint beside another process's commit can corrupt the file.
        self._lock = FileLock(Path(f"{path}-lock"), BUSY_SECONDS)
        arguments = {"timeout": BUSY_SECONDS, "isolation_level": None}
        self.engine = create_engine(
            url, connect_args=arguments, pool_size=connections, hide_parameters=True
        )
        event.listen(self.engine, "connect", _configure)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._lock.held(), self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def prepare(self, connection: Connection) -> None:
        self._keep_reserve()

    def surely_failed(self, error: BaseException) -> bool:
        """Whether a commit that raised this has left nothing behind."""
        code = getattr(getattr(error, "orig", None), "sqlite_errorcode", sqlite3.SQLITE_IOERR_FSYNC)
        return bool(code != sqlite3.SQLITE_IOERR_FSYNC)

    def erase(self, transaction: Callable[[], Result]) -> Result:
        """Run a transaction that deletes, also on a full disk, and give the space back."""
        if self._room() < RESERVE_BYTES:  # giving space back needs some too
            self._reserve.unlink(missing_ok=True)
        try:
            result = transaction()
        except DBAPIError:
            self._reserve.unlink(missing_ok=True)
            result = transaction()
        with (
            suppress(sqlite3.Error, TimeoutError),
            self._lock.held(),
            closing(self.engine.raw_connection()) as connection,
        ):
            self._shrink(connection.driver_connection)
            self._keep_reserve()
        return result

    def _shrink(self, connection: Any) -> None:
        def pragma(name: str) -> int:
            return int(connection.execute(f"PRAGMA {name}").fetchone()[0])

        free = pragma("freelist_count")
        if free < FREED_AT_ONCE // 4:
            return
        used = pragma("page_count") - free
        connection.execute("PRAGMA busy_timeout=1000")  # a long reader only puts this off
        try:
            if pragma("auto_vacuum"):
                for _ in range(0, free, FREED_AT_ONCE):
                    connection.executescript(f"PRAGMA incremental_vacuum({FREED_AT_ONCE})")
            elif free > used and used * pragma("page_size") < REWRITTEN_BYTES:
                connection.executescript("PRAGMA auto_vacuum=INCREMENTAL; VACUUM")
            pragma("wal_checkpoint(TRUNCATE)")
        finally:
            connection.execute(f"PRAGMA busy_timeout={BUSY_SECONDS * 1000}")

    def _room(self) -> int:
        return shutil.disk_usage(self._path.parent).free

    def _keep_reserve(self) -> None:
        """It takes no more than half of what is free, or it would fill the disk itself."""
        with suppress(OSError):
            self._reserve.touch(mode=0o600)
            lacking = RESERVE_BYTES - self._reserve.stat().st_size
            if (lacking := min(lacking, self._room() // 2)) > 0:
                with self._reserve.open("ab") as file:
                    file.write(os.urandom(lacking))  # which no file system can compress


def _configure(connection: Any, _: object) -> None:
    if not connection.execute("PRAGMA page_count").fetchone()[0]:
        connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
    # macOS leaves a plain fsync in the drive's cache. Overwriting deleted pages doubles the writes.
    connection.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;"
        "PRAGMA checkpoint_fullfsync=ON; PRAGMA foreign_keys=ON; PRAGMA secure_delete=FAST;"
        "PRAGMA journal_size_limit=33554432"
    )


MIGRATION_LOCK = int.from_bytes(b"phasew")
# A replica that is paused inside a transaction must not keep its locks, and a statement whose
# caller has given up must not keep its thread.
_LIMITS = (
    "SELECT set_config('idle_in_transaction_session_timeout', '5s', true),"
    " set_config('lock_timeout', '25s', true)"
)


class PostgreSQL:
    writers = 4

    def __init__(self, url: URL, connections: int) -> None:
        defaults = {"connect_timeout": "3", "tcp_user_timeout": "10000", "client_encoding": "utf8"}
        self.engine = create_engine(
            url.set(query={**defaults, **url.query}),
            connect_args={"prepare_threshold": None},
            pool_pre_ping=True,
            pool_size=connections,
            hide_parameters=True,
        )
        self._reading = self.engine.execution_options(isolation_level="REPEATABLE READ")

    def reading(self) -> AbstractContextManager[Connection]:
        return self._reading.begin()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql(_LIMITS)
            yield connection

    def prepare(self, connection: Connection) -> None:
        """Replicas that start together take turns, for as long as that takes."""
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
        connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))

    def surely_failed(self, error: BaseException) -> bool:
        """A commit may have been made although its answer was lost."""
        return False

    def erase(self, transaction: Callable[[], Result]) -> Result:
        """The server's own vacuum reuses the space."""
        return transaction()


Arguments = ParamSpec("Arguments")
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


def backup(url: URL, target: Path) -> None:
    """Write the store as it is at one moment to a file that only its owner can read.

    An earlier file there survives if this fails. Raises ValueError or OSError.
    """
    if url.get_backend_name() != "sqlite":
        raise ValueError("this store is PostgreSQL; back it up with pg_dump")
    source, target = Path(url.database or "").resolve(), target.resolve()
    if not source.is_file():
        raise ValueError(f"there is no store at {source}")
    if str(target) in (f"{source}{ending}" for ending in ("", "-wal", "-shm", "-lock", "-reserve")):
        raise ValueError("that file is part of the store itself")
    with TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        draft.touch(mode=0o600)
        try:
            with closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as store:
                store.execute("VACUUM INTO ?", [str(draft)])  # one read, which no writer restarts
            with closing(sqlite3.connect(draft)) as copy:
                # The processes that hold sessions in the original hold none in the copy.
                if copy.execute("SELECT 1 FROM sqlite_master WHERE name = 'owners'").fetchone():
                    copy.executescript("DELETE FROM pulses; DELETE FROM owners; DELETE FROM mail")
        except sqlite3.Error as error:
            raise OSError(f"the store cannot be copied: {error}") from error
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)
