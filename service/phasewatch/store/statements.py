"""Statements on many rows at once.

Building a statement costs several times as much as running it, so those that a commit or a claim
runs are built once, here and elsewhere, with parameters.
"""

from functools import cache
from typing import Any

import sqlalchemy
from sqlalchemy import BigInteger, Connection, Table, bindparam
from sqlalchemy.dialects import postgresql, sqlite

Query = sqlalchemy.Select[*tuple[Any, ...]]
Row = sqlalchemy.Row[*tuple[Any, ...]]
Rows = list[dict[str, Any]]

WHICH = bindparam("which", type_=BigInteger)
"""A session's key."""
KEYS = bindparam("keys", type_=BigInteger, expanding=True)


def insert(connection: Connection, table: Table, rows: Rows) -> None:
    if rows:
        connection.execute(_insert(table), rows)


def insert_new(connection: Connection, table: Table, rows: Rows, *returned: str) -> list[Any]:
    """Insert the rows that conflict with none, and return these columns of them."""
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    statement = dialect.insert(table).on_conflict_do_nothing().returning(*table.c[returned])
    return list(connection.execute(statement, rows)) if rows else []


def update(connection: Connection, table: Table, rows: Rows) -> None:
    """Each row names its session as `which`, and all have the same columns."""
    if rows:
        connection.execute(_update(table), rows)


@cache
def _insert(table: Table) -> sqlalchemy.Insert:
    return table.insert()


@cache
def _update(table: Table) -> sqlalchemy.Update:
    return table.update().where(table.c.key == WHICH)
