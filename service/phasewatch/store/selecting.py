"""Conditions on sessions, which listing, deleting and muting share."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection, and_, false, func, or_, true

from phasewatch.store.options import Selection
from phasewatch.store.records import Mute
from phasewatch.store.tables import sessions

Condition = ColumnElement[bool]


def selected(connection: Connection, chosen: Selection) -> list[Condition]:
    conditions = _labelled(connection, chosen.label)
    if chosen.text:
        conditions.append(_holds(connection, sessions.c.words, chosen.text.casefold()))
    return conditions


def muted(connection: Connection, mutes: Iterable[Mute]) -> Condition:
    covered = [
        and_(
            true() if mute.session is None else sessions.c.id == mute.session,
            *_labelled(connection, map("=".join, mute.labels.items())),
        )
        for mute in mutes
    ]
    return or_(false(), *covered)


def _labelled(connection: Connection, labels: Iterable[str]) -> list[Condition]:
    return [_holds(connection, sessions.c.terms, f"\n{label}\n") for label in labels]


def _holds(connection: Connection, column: ColumnElement[str], text: str) -> Condition:
    """Not LIKE, which has wildcards and, in SQLite, ignores case."""
    find = func.instr if connection.dialect.name == "sqlite" else func.strpos
    return find(column, text) > 0
