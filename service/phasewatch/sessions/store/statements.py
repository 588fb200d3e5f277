"""Statements on many rows at once."""

from typing import Any

import sqlalchemy
from sqlalchemy import Connection, Table, bindparam
from sqlalchemy.dialects import postgresql, sqlite

Query = sqlalchemy.Select[*tuple[Any, ...]]
Row = sqlalchemy.Row[*tuple[Any, ...]]
Rows = list[dict[str, Any]]


def insert(connection: Connection, table: Table, rows: Rows) -> None:
    if rows:
        connection.execute(table.insert(), rows)


def insert_new(connection: Connection, table: Table, rows: Rows, *returned: str) -> list[Any]:
    """Insert the rows that conflict with none, and return these columns of them."""
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    statement = dialect.insert(table).on_conflict_do_nothing().returning(*table.c[returned])
    return list(connection.execute(statement, rows)) if rows else []


def update(connection: Connection, table: Table, rows: Rows) -> None:
    """Each row names its session as `which`, and all have the same columns."""
    if rows:
        connection.execute(table.update().where(table.c.key == bindparam("which")), rows)
