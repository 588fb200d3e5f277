"""The operator's settings for connectors. Their errors never show an address, which is a secret."""

import shlex
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BaseModel,
    ConfigDict,
    Field,
)

from phasewatch.alarms.alarm import DRIFT_KINDS, Kind
from phasewatch.refusal import checked

KIND_GROUPS = {kind: (kind,) for kind in get_args(Kind)} | {"drift": DRIFT_KINDS}
LIMITS = "kind=A,B or severity=0.5 or label=NAME=VALUE"
_BASE64 = "[A-Za-z0-9+/]"


class BadSetting(ValueError):
    """A connector cannot work as it is set up."""


class Destination(BaseModel):
    """A target's URL, and which alarms it wants."""

    model_config = ConfigDict(hide_input_in_errors=True)

    url: str = Field(repr=False)
    kinds: set[str] = set()
    severity: float = 0
    labels: dict[str, set[str]] = {}

    def wants(self, alarm: Mapping[str, Any]) -> bool:
        return (
            (not self.kinds or alarm["kind"] in self.kinds)
            and alarm["severity"] >= self.severity
            and all(alarm["labels"].get(name) in values for name, values in self.labels.items())
        )

    def limit(self, word: str) -> None:
        name, _, value = word.partition("=")
        if name == "kind":
            if not set(value.split(",")) <= set(KIND_GROUPS):
                raise ValueError(f"the kinds are {', '.join(KIND_GROUPS)}")
            self.kinds.update(*(KIND_GROUPS[group] for group in value.split(",")))
        elif name == "severity":
            self.severity = checked(Annotated[float, Field(ge=0, le=1)], value, "severity")
        elif name == "label" and "=" in value:
            label, _, wanted = value.partition("=")
            self.labels.setdefault(label, set()).add(wanted)
        else:
            raise ValueError(f"give URLs, each followed by any of {LIMITS}")


def destinations(setting: str) -> list[Destination]:
    """URLs between spaces, each followed by its limits."""
    found: list[Destination] = []
    for word in words(setting):
        if "://" in word.partition("=")[0]:
            found.append(Destination(url=word))
        elif found:
            found[-1].limit(word)
        else:
            raise ValueError("a target begins with its URL")
    return found


def words(setting: str) -> list[str]:
    """Double quotes keep spaces. Every other sign is itself, as URLs and topics need."""
    lexer = shlex.shlex(setting, posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.escape, lexer.commenters = True, '"', "", ""
    return list(lexer)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _any_targets(setting: str) -> str:
    destinations(setting)
    return setting


def _http_targets(setting: str) -> str:
    for destination in destinations(setting):
        checked(AnyHttpUrl, destination.url, "a target")
    return setting


Targets = Annotated[str, Field(repr=False), AfterValidator(_any_targets)]
HttpTargets = Annotated[str, Field(repr=False), AfterValidator(_http_targets)]


class ConnectorOptions(BaseModel):
    mqtt: str = Field(
        "", repr=False, description="Broker to take rows from: mqtt[s]://USER:PASSWORD@HOST:PORT."
    )
    mqtt_topics: str = Field("#", description="Its topic filters, between spaces.")
    webhook: HttpTargets = Field(
        "", description=f"URLs to POST alarms to, each followed by any of {LIMITS}."
    )
    webhook_secret: str | None = Field(
        None,
        pattern=rf"^whsec_({_BASE64}{{4}}){{8,}}({_BASE64}{{2}}==|{_BASE64}{{3}}=)?$",
        repr=False,
        description="Key that signs them: whsec_ and 24 bytes or more in base64. Default: derived.",
    )
    alertmanager: HttpTargets = Field("", description="Alertmanagers' URLs, with the same limits.")
    notify: Targets = Field(
        "", description="Apprise URLs for Slack, Teams, mail and more, with the same limits."
    )
    gather: float = Field(
        5, gt=0, le=3600, description="Seconds without a new alarm before people get one message."
    )
    public_url: AnyHttpUrl | None = Field(
        None, description="Where people reach the dashboard, for links. Default: host and port."
    )
