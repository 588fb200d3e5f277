"""SQLite: one file that only its owner reads, with one writer at a time."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DBAPIError

from phasewatch.store.locking import FileLock

Result = TypeVar("Result")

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
        connection.execute("PRAGMA busy_timeout=100")  # a long reader only puts this off
        try:
            if pragma("auto_vacuum"):
                for _ in range(0, free, FREED_AT_ONCE):
                    connection.executescript(f"PRAGMA incremental_vacuum({FREED_AT_ONCE})")
            elif free > used and used * pragma("page_size") < REWRITTEN_BYTES:
                connection.executescript("PRAGMA auto_vacuum=INCREMENTAL; VACUUM")
            pragma("wal_checkpoint(TRUNCATE)")
        finally:
            connection.execute(f"PRAGMA busy_timeout={BUSY_SECONDS * 1000}")

    def _keep_reserve(self) -> None:
        with suppress(OSError):
            self._reserve.touch(mode=0o600)
            if (lacking := RESERVE_BYTES - self._reserve.stat().st_size) > 0:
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
