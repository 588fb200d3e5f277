"""The kinds of target, each under the name of its setting."""

from phasewatch.connectors.options import ConnectorOptions, destinations
from phasewatch.connectors.outputs.alertmanager import Alertmanager
from phasewatch.connectors.outputs.people import People
from phasewatch.connectors.outputs.target import Target
from phasewatch.connectors.outputs.webhook import Webhook

TARGETS: dict[str, type[Target]] = {
    "webhook": Webhook,
    "alertmanager": Alertmanager,
    "notify": People,
}


def targets(options: ConnectorOptions) -> list[Target]:
    """Each is named by its place, so what waits for it survives the mending of its URL."""
    return [
        kind(setting if place == 1 else f"{setting}-{place}", destination, options)
        for setting, kind in TARGETS.items()
        for place, destination in enumerate(destinations(getattr(options, setting)), 1)
    ]
