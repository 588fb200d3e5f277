"""Conditions on sessions, which listing, deleting and muting share."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection, func

from phasewatch.store.options import Selection
from phasewatch.store.tables import sessions

Condition = ColumnElement[bool]


def selected(connection: Connection, chosen: Selection) -> list[Condition]:
    conditions = labelled(connection, chosen.label)
    if chosen.text:
        words = chosen.text.casefold().split()
        conditions += (holds(connection, sessions.c.words, word) for word in words)
    return conditions


def labelled(connection: Connection, labels: Iterable[str]) -> list[Condition]:
    return [holds(connection, sessions.c.terms, f"\n{label}\n") for label in labels]


def holds(connection: Connection, column: ColumnElement[str], text: str) -> Condition:
    """Not LIKE, which has wildcards and, in SQLite, ignores case."""
    find = func.instr if connection.dialect.name == "sqlite" else func.strpos
    return find(column, text) > 0
