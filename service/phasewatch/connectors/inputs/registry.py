"""The sources that the server fetches rows from, each under the name of its setting and extra."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

from phasewatch.connectors.options import BadSetting, ConnectorOptions

if TYPE_CHECKING:
    from phasewatch.sessions.hub import Hub

SOURCES = {"mqtt": "mqtt:Mqtt"}


class Source(Protocol):
    async def run(self, hub: "Hub") -> None:
        """Write rows until cancelled."""


def sources(options: ConnectorOptions) -> list[Source]:
    return [_source(name, options) for name in SOURCES if getattr(options, name)]


def _source(name: str, options: ConnectorOptions) -> Source:
    try:
        kind = resolve_name(f"{__package__}.{SOURCES[name]}")
    except ImportError as error:
        raise BadSetting(
            f"--{name} needs {error.name}, which the '{name}' extra installs"
        ) from None
    source: Source = kind(options)
    return source
