"""Updates the sections that release 0.2.0 saved, where relearning them would lose more."""

from functools import cache

import numpy as np

from phasewatch.prediction import members
from phasewatch.prediction.members import Layout
from phasewatch.sections import Section

# Version 1 of a channel's "signal" held two lines of 4,288 single values. Version 2 holds the
# newest 2,240 of each. These are float64 slots.
_LINES_AT, _OLD_LINE, _NEW_LINE, _OLD_SIZE = 396, 2144, 1120, 5103


@cache
def layout() -> Layout:
    """That of `auto` with the longer filter of releases 0.1.0 and 0.2.0.

    A predictor that has it keeps it, since the other members have learnt to correct its errors.
    """
    longer = members.AUTO["linear"]._replace(settings={"lags": 128, "forgetting": 0.9995})
    return Layout(members.AUTO | {"linear": longer})


def convert(saved: dict[str, Section]) -> dict[str, Section]:
    """Raises ValueError if the sections are damaged."""
    version, data = saved.get("signal", (None, b""))
    if version != 1:
        return saved
    if len(data) % (8 * _OLD_SIZE):
        raise ValueError("the size of its section 'signal' is wrong")
    starts = _LINES_AT, _LINES_AT + _OLD_LINE
    dropped = np.add.outer(starts, np.arange(_NEW_LINE, _OLD_LINE)).ravel()
    signals = np.frombuffer(data, np.uint64).reshape(-1, _OLD_SIZE)
    return saved | {"signal": Section(2, np.delete(signals, dropped, axis=1).tobytes())}
