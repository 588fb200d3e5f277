"""A copy of a SQLite store that is in use."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import URL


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
