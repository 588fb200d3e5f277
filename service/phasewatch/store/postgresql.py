"""PostgreSQL, also behind a pooler: nothing is set or prepared beyond one transaction."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from sqlalchemy import URL, Connection, create_engine, func, select

Result = TypeVar("Result")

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
