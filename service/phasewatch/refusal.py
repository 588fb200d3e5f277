"""Why a request was not carried out, in terms that the socket and REST share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import ValidationError

Code = Literal[
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "session_exists",
    "model_mismatch",
    "columns_mismatch",
    "gap",
    "out_of_order",
    "superseded",
    "session_damaged",
    "too_large",
    "too_slow",
    "invalid",
    "unreadable_file",
    "too_many_sessions",
    "too_many_connections",
    "too_many_analyses",
    "store_unavailable",
    "outcome_unknown",
    "starting",
    "stopping",
    "internal",
]


class Refusal(Exception):
    """Nothing was changed, unless the code is `outcome_unknown`; `message` says why."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message

    def again(self) -> "Refusal":
        """A copy to raise, since one instance raised repeatedly keeps every traceback alive."""
        return Refusal(self.code, self.message)


def no_session(id: str) -> Refusal:
    return Refusal("not_found", f"there is no session '{id}'")


def deleted(id: str) -> Refusal:
    return Refusal("not_found", f"session '{id}' was deleted")


def superseded(id: str) -> Refusal:
    return Refusal("superseded", f"a newer producer took session '{id}'")


def cause(error: Exception) -> str:
    """One line on what is wrong with stored or uploaded data."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, (error.title, *first['loc'])))}: {first['msg']}"
    return str(error)


@contextmanager
def reading_state_of(id: str) -> Iterator[None]:
    """Confine the failure to decode what is stored to the session that it belongs to."""
    try:
        yield
    except (ValueError, TypeError, KeyError) as error:
        raise Refusal("session_damaged", f"session '{id}' is damaged: {cause(error)}") from error
