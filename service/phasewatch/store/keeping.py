"""The operator's choices about sessions."""

import math
from typing import NamedTuple


class Keeping(NamedTuple):
    history: int = 1_000_000
    """Rows kept of each session."""
    max_sessions: int = 100_000
    deliveries: bool = False
    """Whether alarms are queued for notification."""
    retention: float | None = None
    """Seconds that rows and ended alarms are kept."""
    idle: float = 60
    """Seconds until an unused session leaves memory."""
    memory: float = math.inf
    """Bytes of sessions in this process."""
    silence: float = 10
    """The shortest pause that raises an alarm."""
    lease: float = 5
    """Seconds without a sign of life after which another process counts as dead."""
