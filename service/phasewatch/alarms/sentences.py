"""What an episode's state says, in words."""

from typing import Any, NamedTuple

import numpy as np

from phasewatch.alarms.engine import GAUGES
from phasewatch.alarms.measures.contract import ANOMALY, SHIFT, Detector, Evidence, figures
from phasewatch.alarms.measures.episodes import BRIEF
from phasewatch.alarms.registry import GAUGED, OUTAGES
from phasewatch.signals.durations import spoken

_SLIGHT = 0.02  # spans: an error within it is not what stood out
_OUTAGES = {
    ("anomaly", "shift", "stuck", "missing").index(detector.name): detector for detector in OUTAGES
}


class Finding(NamedTuple):
    clause: str
    stays: str = "so"
    rank: int = len(GAUGED)
    """Its detector's place in the registry. A vaguer account never replaces a plainer one."""


def finding(channel: Any, own: int, names: tuple[str, ...]) -> Finding | None:
    """The clause for a channel's episode, or None if this row has nothing to add to the last."""
    episode, gauges = channel["episode"], channel["gauges"]
    kind, age = int(episode["kind"]), channel["context"]["row"] - episode["onset"]
    value, expected, before, since, swing = (
        float(episode[name]) for name in ("value", "expected", "before", "since", "swing")
    )
    plain = value, expected, before, since, swing

    def evidence(detector: Detector, figure: float, centre: float, cue: int) -> Evidence:
        return Evidence(names[own], *plain, figure, centre, cue, channel[detector.name], names)

    if kind > SHIFT:
        outage = _OUTAGES[kind]
        assert outage.lasting
        clause = outage.lasting(evidence(outage, 0, 0, 0))
        return Finding(clause, outage.stays) if episode["fresh"] else None
    accounts = []
    for i in np.flatnonzero(
        (gauges["excess"] > 1) & (gauges["tripped"] >= episode["onset"])
    ).tolist():
        detector, gauge = GAUGES[i]
        figure, centre = float(gauges["figure"][i]), float(gauges["peaks"]["centre"][i])
        seen = evidence(detector, figure, centre, gauge.cue)
        if kind == ANOMALY and detector.brief:
            return Finding(detector.brief(seen), rank=GAUGED.index(detector))
        if kind == SHIFT and detector.lasting and (episode["fresh"] or _goes_on(channel, detector)):
            # The truest figure is that of the longest window which lies within the episode.
            window = gauge.window if gauge.window > age else -gauge.window
            doubtful = gauge.window < BRIEF or not detector.fits(seen)
            rank = len(GAUGED) if doubtful else GAUGED.index(detector)
            accounts.append((rank, window, Finding(detector.lasting(seen), detector.stays, rank)))
    if kind == ANOMALY:
        slight = abs(value - expected) <= _SLIGHT * channel["context"]["span"]
        return Finding((_odd_stretch if slight else _worst_sample)(names[own], value, expected))
    return min(accounts)[-1] if accounts else None


def duration(channel: Any, found: Finding) -> str:
    """How long what was found has lasted: on the signal's clock, or in rows."""
    episode, context = channel["episode"], channel["context"]
    last, time = episode["last"], episode["last_time"]
    if episode["kind"] <= SHIFT:
        tripped = zip(GAUGES, channel["gauges"]["tripped"].tolist(), strict=True)
        own = [row - g.window // 2 for (d, g), row in tripped if GAUGED.index(d) == found.rank]
        last = max([*own, episode["onset"]]) if own else last
        last = context["row"] if episode["accepted"] else last
        time = context["time"] - (context["row"] - last) * context["pace"]
    return _length(float(time - episode["onset_time"]), int(last - episode["onset"]) + 1)


def cut_duration(channel: Any) -> str:
    """The same for the episode that the present one has cut short."""
    episode = channel["episode"]
    return _length(float(episode["cut_seconds"]), int(episode["cut_rows"]))


def _length(seconds: float, rows: int) -> str:
    return spoken(seconds) if seconds > 0 else f"{rows:,} row{'s' * (rows != 1)}"


def _goes_on(channel: Any, detector: Detector) -> bool:
    """Whether the quickest gauge that saw the change still does. Slower ones may only recall it."""
    tripped = channel["gauges"]["tripped"] >= channel["episode"]["onset"]
    own = [
        i for i, (d, g) in enumerate(GAUGES) if d is detector and g.window >= BRIEF and tripped[i]
    ]
    return bool(own) and bool(channel["gauges"]["excess"][own[0]] > 0)


def _odd_stretch(name: str, value: float, expected: float) -> str:
    return f"{name} took an unfamiliar course around {figures(value)[0]}"


def _worst_sample(name: str, value: float, expected: float) -> str:
    came, due = figures(value, expected)
    return (
        f"{name} {'rose' if value > expected else 'fell'} to {came} when about {due} was expected"
    )
