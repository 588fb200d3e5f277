"""What 0.2.0 stored: alarms that ended without an outcome."""

from typing import Any

from phasewatch.alarms.alarm import DRIFT_KINDS


def alarm(stored: Any) -> Any:
    """An alarm as parsed JSON. Only its summary told that a change had been accepted."""
    if not isinstance(stored, dict) or stored.get("end") is None or stored.get("outcome"):
        return stored
    accepted = (
        "is the new normal" in str(stored.get("summary")) or stored.get("kind") in DRIFT_KINDS
    )
    return stored | {"outcome": "accepted" if accepted else "returned"}
