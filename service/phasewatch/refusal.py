"""Why a request was not carried out, in terms that REST, the socket and the commands share."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from itertools import islice
from typing import Any, Literal, ParamSpec, TypeVar

from pydantic import TypeAdapter, ValidationError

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

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Fault = Mapping[str, Any]
Place = tuple[str | int, ...]

NAMED_FAULTS, READ_FAULTS = 3, 100

# What pydantic puts into an error's place for each type of a union.
_UNION_MEMBER = re.compile(
    r"(constrained-)?(int|float|str|bool)|datetime"
    r"|(function-\w+|list|tuple|dict|literal|union|is-instance|json-or-python|lax-or-strict)\[.*\]"
)
_TYPES = {
    "int": "a whole number",
    "float": "a number",
    "string": "text",
    "path": "a path",
    "callable": "a function",
    "bool": "true or false",
    "datetime": "a time such as 2026-01-05T14:32:00Z",
    **dict.fromkeys(("list", "tuple", "set", "frozen", "arguments"), "a list"),
    **dict.fromkeys(("dict", "mapping", "model", "dataclass"), "an object with named fields"),
}
_SIZE = "must be a size such as 4GB"
_RULES = {
    "missing": "is required",
    "missing_argument": "is required",
    "extra_forbidden": "is not a known field",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "finite_number": "must be a finite number",
    "int_parsing_size": "is too large",
    "too_short": "must hold at least {min_length} items",
    "too_long": "must hold at most {max_length} items",
    "string_too_short": "must have at least {min_length} characters",
    "string_too_long": "must have at most {max_length} characters",
    "string_unicode": "must be UTF-8 text",
    "timezone_aware": "must have a zone, as in 2026-01-05T14:32:00Z",
    "union_tag_invalid": "must have one of the kinds {expected_tags}",
    "union_tag_not_found": "must be an object with a kind",
    "url_parsing": "is no sound URL: {error}",
    "url_scheme": "must begin with {expected_schemes}",
    "byte_size": _SIZE,
    "byte_size_unit": _SIZE,
}
# By how the pattern begins.
_FORMS = {
    r"^[^\x00": "must hold no tab, line break or other control character",
    "^[!-~]{1,64}": "must be 1 to 64 ASCII characters, with no space",
    "^[!-~]": "must be ASCII characters, with no space",
    r"^\d{1,16}@": "must be a row, or the last page's `more`",
    "^whsec_": "must be whsec_ and then 24 bytes or more in base64",
}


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


def invalid(error: ValueError, name: str = "") -> Refusal:
    return Refusal("invalid", cause(error, name))


def cause(error: Exception, name: str = "") -> str:
    """One line on what is wrong with data. `name` is that of the value that was validated."""
    if not isinstance(error, ValidationError):
        return str(error)
    within = (name,) if name else ()
    faults = error.errors(include_url=False, include_input=False)
    return explain([{**fault, "loc": (*within, *fault["loc"])} for fault in faults])


def explain(faults: Sequence[Fault], whole: str = "the value") -> str:
    """Pydantic's errors as one sentence: each field, and what it takes. No input is echoed."""
    chosen = islice(_distinct(faults[:READ_FAULTS], 0, ()), NAMED_FAULTS)
    return "; ".join(_clause(place, alternatives, whole) for place, alternatives in chosen)


def _distinct(
    faults: Sequence[Fault], depth: int, place: Place
) -> Iterator[tuple[Place, list[Fault]]]:
    """Each value that is wrong. It has several faults if it is of none of a union's types."""
    branches: dict[str | int, list[Fault]] = {}
    for fault in faults:
        if len(fault["loc"]) > depth:
            branches.setdefault(fault["loc"][depth], []).append(fault)
    if not branches:  # otherwise a list is also too short without its bad items
        yield place, [faults[0]]
    elif len(branches) > 1 and any(_UNION_MEMBER.fullmatch(str(part)) for part in branches):
        for branch in branches.values():
            if len(branch[0]["loc"]) > depth + 1 or not _type_wanted(branch[0]):
                yield from _distinct(branch, depth + 1, place)  # the type that was meant
                return
        yield place, [branch[0] for branch in branches.values()]
    else:
        for part, branch in branches.items():
            is_kind = place[-1:] == ("model",) and len(faults[0]["loc"]) == depth + 2
            yield from _distinct(branch, depth + 1, place if is_kind else (*place, part))


def _clause(place: Place, alternatives: list[Fault], whole: str) -> str:
    fault = alternatives[0]
    kind, context = fault["type"], fault.get("ctx", {})
    field = f"a name in {_path(place[:-2])}" if place[-1:] == ("[key]",) else _path(place)
    if kind in ("value_error", "assertion_error"):  # in our own words already
        words = re.sub("^(Value error|Assertion failed), ", "", fault["msg"])[:300]
        return f"{field}: {words}" if field else str(words)
    if _type_wanted(fault):
        words = "must be " + " or ".join(dict.fromkeys(map(_type_wanted, alternatives)))
    elif kind == "string_pattern_mismatch":
        forms = (form for start, form in _FORMS.items() if context["pattern"].startswith(start))
        words = next(forms, "is not in the right form")
    elif kind in ("too_short", "string_too_short") and context["min_length"] == 1:
        words = "must not be empty"
    elif kind in _RULES:
        words = _RULES[kind].format(**{name: _shown(each) for name, each in context.items()})
    else:
        words = re.sub(r"^.*? should ", "must ", fault["msg"])
        words = words if words.startswith("must ") else "is not valid"
    if kind == "finite_number" and place[:1] in (("values",), ("baseline",)):
        words += ", or null for a missing sample"
    return f"{field or whole} {words}"


def _type_wanted(fault: Fault) -> str:
    if fault["type"] in ("literal_error", "enum"):
        return str(fault["ctx"]["expected"])
    mismatch = re.fullmatch(r"([a-z]+)\w*?_(type|parsing|from_float)", fault["type"])
    return _TYPES.get(mismatch[1], "") if mismatch else ""


def _path(place: Place) -> str:
    """As in `monitor.limits.flow[0]`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part[:40]}" for part in place)
    return re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", "?", "".join(parts).removeprefix("."))


def _shown(value: object) -> object:
    if isinstance(value, int | float):
        return f"{int(value):,}" if value % 1 == 0 and abs(value) < 1e16 else f"{value:g}"
    return value


def checked(kind: Any, value: Any, name: str) -> Any:
    """The value as one of this type. Raises a ValueError of one sentence, which has its `name`."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        raise ValueError(cause(error, name)) from None


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def plainly(*names: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """For the library's entry points: a wrong option raises a ValueError of one sentence.

    The arguments with these `names` are checked against their annotations first.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        bind, kinds = inspect.signature(function).bind, function.__annotations__

        @wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            given = bind(*args, **kwargs)
            for name in filter(given.arguments.__contains__, names):
                given.arguments[name] = checked(kinds[name], given.arguments[name], name)
            try:
                return function(*given.args, **given.kwargs)
            except ValidationError as error:
                raise ValueError(cause(error)) from None

        return call

    return decorate


@contextmanager
def reading_state_of(id: str) -> Iterator[None]:
    """Confine the failure to decode what is stored to the session that it belongs to."""
    try:
        yield
    except (ValueError, TypeError, KeyError) as error:
        raise Refusal("session_damaged", f"session '{id}' is damaged: {cause(error)}") from error
