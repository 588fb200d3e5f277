"""One file that gives a fleet its options: each profile names sessions, and what they get."""

import asyncio
import logging
import math
import random
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, ValidationError, field_validator
from sqlalchemy import Connection, select

from phasewatch.monitor.options import MonitorOptions
from phasewatch.prediction.options import ModelOptions
from phasewatch.refusal import Refusal, cause
from phasewatch.signals.names import ChannelKind, Name
from phasewatch.store import catalogue, tables
from phasewatch.store.schemas import Amendment, SessionOptions
from phasewatch.store.tables import facts, sessions

if TYPE_CHECKING:
    from phasewatch.sessions.hub import Hub
    from phasewatch.sessions.live import LiveSession

logger = logging.getLogger(__name__)

AMENDED_AT_ONCE = 16
RETRY_SECONDS = 1
LAST_APPLIED = "profiles"
BY_CHANNEL = ("inputs", "retired", "kinds", "limits")

Settings = dict[tuple[str, str | None], Any]
"""By option and, for those of `BY_CHANNEL`, by channel."""
Revision = Callable[[SessionOptions], SessionOptions]


class Profile(MonitorOptions):
    id: Name = "*"
    labels: dict[Name, Annotated[str, Field(coerce_numbers_to_str=True)]] = Field({})
    inputs: tuple[Name, ...] = ()
    retired: tuple[Name, ...] = ()
    kinds: dict[Name, ChannelKind] = Field({})
    model: ModelOptions | None = None

    @field_validator("model", mode="before")
    @classmethod
    def _kind_or_table(cls, model: Any) -> Any:
        return {"kind": "auto", **model} if isinstance(model, dict) else {"kind": model}

    @field_validator("limits", mode="before")
    @classmethod
    def _without_null(cls, limits: Any) -> Any:
        """TOML has none, so a side is left out of `{low = 1, high = 2}`, or is infinite."""
        if not isinstance(limits, dict):
            return limits
        pairs = {}
        for channel, limit in limits.items():
            if isinstance(limit, dict) and limit.keys() <= {"low", "high"}:
                limit = [limit.get("low"), limit.get("high")]
            if not isinstance(limit, list) or len(limit) != 2:
                raise ValueError(
                    f"give {channel[:40]!r} a low, a high or both, as in {{ low = 10 }}, "
                    "and put a name that holds a dot in quotes"
                )
            sides = zip(limit, (-math.inf, math.inf), strict=True)
            pairs[channel] = [None if side == none else side for side, none in sides]
        return pairs

    def matches(self, options: SessionOptions) -> bool:
        labels = options.labels
        return _fits(options.id, self.id) and all(
            name in labels and _fits(labels[name], wanted) for name, wanted in self.labels.items()
        )

    @cached_property
    def settings(self) -> Settings:
        given = sorted(self.model_fields_set - {"id", "labels"})
        return _flat({option: getattr(self, option) for option in given})


class Profiles:
    """Of several that match a session, the later wins, option by option and channel by channel."""

    def __init__(self, text: str = "") -> None:
        """Raises ValueError with the place and the cause of the first mistake."""
        self.text = text
        document = tomllib.loads(text)
        given = document.pop("profile", [])
        if document or not isinstance(given, list):
            stray = next(iter(document), "profile")
            raise ValueError(f"{stray[:40]!r} is in no profile; begin each with a line [[profile]]")
        heads = re.finditer(r"^[ \t]*\[\[\s*profile\s*\]\]", text, re.MULTILINE)
        lines = (f" at line {text.count(chr(10), 0, head.start()) + 1}" for head in heads)
        self._profiles = []
        for number, table in enumerate(given, 1):
            place = f"profile {number}{next(lines, '')}"
            try:
                self._profiles.append(Profile.model_validate(table))
            except ValidationError as error:
                raise ValueError(f"{place}: {cause(error)}") from None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(path.read_text("utf-8-sig"))
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror}") from None
        except UnicodeError:
            raise ValueError(f"{path}: the file is not UTF-8") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    def apply(self, options: SessionOptions, gone: Settings | None = None) -> SessionOptions:
        """With what its profiles give, and without the settings that others, now `gone`, gave."""
        wanted, gone = self.settings(options), gone or {}
        if not (wanted or gone):
            return options
        present = _settings_of(options)
        kept = {key: value for key, value in present.items() if gone.get(key, ...) != value}
        if (settings := kept | wanted) == present:
            return options
        try:
            return _with_settings(options, settings)
        except ValueError as error:  # its readings matter more than its options
            _warn(options.id, cause(error))
            return options

    def declared(self, options: SessionOptions) -> SessionOptions:
        """For a caller who has named the columns, and may send values in that order."""
        applied = self.apply(options)
        if applied.columns != options.columns:
            names = ", ".join(repr(name) for name in applied.inputs if name not in options.inputs)
            raise Refusal("columns_mismatch", f"inputs must hold {names}, as a profile says")
        return applied

    async def amend(self, hub: "Hub", id: str, amendment: Amendment) -> None:
        """With other labels, a session exchanges what its profiles gave for what its new give."""
        if amendment.labels is None or not self._profiles:
            return await hub.amend(id, amendment)
        before = await _stored_options(hub, id)
        await hub.amend(id, amendment)
        gone = self.settings(before)
        if gone != self.settings(before.model_copy(update={"labels": amendment.labels})):
            await _change(hub, id, partial(self.apply, gone=gone))

    def settings(self, options: SessionOptions) -> Settings:
        """What is said of a channel waits until the session has it."""
        known = {None, *options.columns}
        return {
            key: value
            for profile in self._profiles
            if profile.matches(options)
            for key, value in profile.settings.items()
            if key[1] in known
        }


class Rollout:
    """Brings the stored sessions into line with the profiles that a server was started with.

    They are amended in the background. One that is loaded meanwhile is changed there and then, so
    that it watches no row under its old options.
    """

    def __init__(self, profiles: Profiles, hub: "Hub") -> None:
        self._profiles, self._hub = profiles, hub
        self._earlier: Profiles | None = None
        self._turns = asyncio.Semaphore(AMENDED_AT_ONCE)
        hub.cache.on_loaded = self._change_loaded

    async def run(self) -> None:
        while True:
            try:
                return await self._sweep()
            except Refusal:
                await asyncio.sleep(RETRY_SECONDS)

    async def _sweep(self) -> None:
        """Only the sessions that differ from their profiles are brought into memory."""
        hub, revise = self._hub, await self._revision()
        ids = await hub.database.read(_differing, revise)
        count = len(ids)
        random.shuffle(ids)  # so that workers share them, each finding the others' done

        async def work() -> None:
            while ids:
                await _change(hub, ids.pop(), revise)

        await asyncio.gather(*(work() for _ in range(AMENDED_AT_ONCE)))
        await hub.writer.flush()
        await hub.database.write(_remember, self._profiles.text)
        hub.cache.on_loaded = None
        logger.info("the profiles are applied", extra={"changed": count})

    async def _change_loaded(self, live: "LiveSession") -> None:
        with suppress(Refusal):  # the sweep tries again, and logs what does not fit
            options = (await self._revision())(live.session.options)
            if options != live.session.options:
                async with self._turns:
                    await self._hub.amender.change(live, options)

    async def _revision(self) -> Revision:
        earlier = self._earlier = self._earlier or await self._hub.database.read(_last_applied)
        return lambda options: self._profiles.apply(options, earlier.settings(options))


async def _stored_options(hub: "Hub", id: str) -> SessionOptions:
    return catalogue.options_of(await hub.database.read(catalogue.find, id))


async def _change(hub: "Hub", id: str, revise: Revision) -> None:
    try:
        after = revise(before := await _stored_options(hub, id))
        names = ("model", "monitor", "inputs", "retired", "kinds")
        changes = {n: getattr(after, n) for n in names if getattr(after, n) != getattr(before, n)}
        if "monitor" in changes:  # in full, since an amendment keeps what it leaves unset
            changes["monitor"] = changes["monitor"].model_dump()
        if changes:
            await hub.amend(id, Amendment(**changes))
    except Refusal as refusal:
        if refusal.code not in ("invalid", "not_found", "session_damaged"):
            raise
        _warn(id, refusal.message)


def _differing(connection: Connection, revise: Revision) -> list[str]:
    ids = []
    for row in connection.execute(select(*sessions.c["id", "options", "labels"])):
        with suppress(Refusal):  # it is damaged
            options = catalogue.options_of(row)
            if revise(options) != options:
                ids.append(row.id)
    return ids


def _last_applied(connection: Connection) -> Profiles:
    text = connection.scalar(select(facts.c.value).where(facts.c.name == LAST_APPLIED))
    try:
        return Profiles(text or "")
    except ValueError:  # another release may have had other options
        return Profiles()


def _remember(connection: Connection, text: str) -> None:
    tables.insert_new(connection, facts, [{"name": LAST_APPLIED, "value": ""}], "name")
    connection.execute(facts.update().where(facts.c.name == LAST_APPLIED), {"value": text})


def _fits(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern.replace("[", "[[]"))


def _by_channel(option: str, value: Any) -> dict[str | None, Any]:
    if option not in BY_CHANNEL:
        return {None: value}
    return value if isinstance(value, dict) else dict.fromkeys(value, True)


def _settings_of(options: SessionOptions) -> Settings:
    own = {name: getattr(options, name) for name in ("model", "inputs", "retired", "kinds")}
    return _flat(own | dict(options.monitor or ()))


def _flat(options: dict[str, Any]) -> Settings:
    return {
        (option, channel): each
        for option, value in options.items()
        for channel, each in _by_channel(option, value).items()
    }


def _with_settings(options: SessionOptions, settings: Settings) -> SessionOptions:
    given: dict[str, Any] = {option: {} for option in BY_CHANNEL}
    for (option, channel), value in settings.items():
        if channel is None:
            given[option] = value
        else:
            given[option][channel] = value
    inputs = given.pop("inputs")
    channels = tuple(name for name in options.columns if name not in inputs)
    changes = {
        "model": given.pop("model", {}),
        "retired": sorted(
            given.pop("retired"), key=lambda name: (*options.retired, name).index(name)
        ),
        "kinds": given.pop("kinds"),
    }
    changes["monitor"] = options.monitor and given
    if channels and options.channels:  # inputs alone stay channels until another field comes
        changes |= {"channels": channels, "inputs": [n for n in options.columns if n in inputs]}
    return SessionOptions(**dict(options) | changes)


def _warn(id: str, why: str) -> None:
    logger.warning("a profile does not fit a session", extra={"session": id, "cause": why})
