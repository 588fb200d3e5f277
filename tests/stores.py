"""SQLite stores for tests that are not about making one, which takes longer than most tests."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from phasewatch.store.database import Database, store_url


@cache
def _empty_store():
    with TemporaryDirectory() as folder:
        database = Database(store_url(f"sqlite:///{folder}/store.db"))
        database.migrate()
        database.close()
        return Path(folder, "store.db").read_bytes()


def open_store(folder):
    """The one in this folder, or else a new one."""
    if not (path := Path(folder, "store.db")).exists():
        path.write_bytes(_empty_store())
    database = Database(store_url(f"sqlite:///{path}"))
    database.migrate()
    return database
