"""Client of the phasewatch signal prediction service."""

from phasewatch_client.blocking import Client, Stream
from phasewatch_client.client import AsyncClient
from phasewatch_client.errors import PhasewatchError
from phasewatch_client.frames import Predictions, Rows
from phasewatch_client.stream import AsyncStream

__all__ = [
    "AsyncClient",
    "AsyncStream",
    "Client",
    "PhasewatchError",
    "Predictions",
    "Rows",
    "Stream",
]
