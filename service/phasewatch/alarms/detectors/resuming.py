"""An open episode whose state was lost, and which learning from the log did not find again."""

import math
from typing import Any

from phasewatch.alarms.detectors import outages
from phasewatch.alarms.detectors.channel import FREEZE, GAP, STANDING, TRACKS
from phasewatch.alarms.detectors.course import LONG
from phasewatch.alarms.detectors.episode import ASPECTS, KINDS, Episode
from phasewatch.alarms.detectors.gauges import GAUGES, Cue

_WITNESSES = {"level": Cue.LEVEL, "relation": Cue.LEVEL, "loudness": Cue.SWING, "error": Cue.ERROR}


def reopen(channel: Any, episode: Episode, count: int, over: bool) -> Any:
    """Give it a track, and return that. `over` says that the log would have shown it.

    With figures, it ends when the signal is nearer to what was expected than to what it was. With
    none, nothing shows when it is over, and it waits for a person.
    """
    tracks, course = channel["tracks"], channel["course"]
    outage = episode.kind == "stuck" or (episode.kind == "missing" and not episode.value > 0)
    if outage:
        stuck = episode.kind == "stuck"
        track, runs = (
            tracks[FREEZE if stuck else GAP],
            channel["outages"]["repeats" if stuck else "gaps"],
        )
        runs["allowed"] = outages.LEAST_STUCK if stuck else outages.LEAST_MISSING
        runs["ended"] = max(runs["ended"], 1)
    else:
        free = (place for place in range(STANDING, TRACKS) if not tracks[place]["open"])
        track = tracks[next(free, TRACKS - 1)]
        channel["standing"] += not track["open"]
        channel["earlier"] = channel["limits"]["bounds"]
    channel["episodes"] += 1
    unit = float(course["unit"]) or 1.0
    origin = 0.0 if episode.aspect in ("loudness", "error") else float(course["origin"])
    value, expected = ((figure - origin) / unit for figure in (episode.value, episode.expected))
    cue, centre, reach = _WITNESSES.get(episode.aspect, -1), expected, value - expected
    if not (math.isfinite(reach) and reach) or outage:
        cue = -1
    if cue < 0 and not outage and (over or episode.kind == "anomaly"):
        cue, centre, reach = Cue.LEVEL, course["means"][LONG], math.inf
    fields = {
        "open": 1,
        "hushed": 0,
        "number": channel["episodes"],
        "kind": KINDS.index(episode.kind),
        "aspect": ASPECTS.index(episode.aspect),
        "onset": episode.onset,
        "end": count,
        "value": value,
        "expected": expected,
        "score": episode.score,
        "reported": episode.score,
        "precedent": episode.precedent or -1,
        "samples": 0,
        "sudden": 0,
        "ramp": 0.0,
        "gauge": next((i for i, g in enumerate(GAUGES) if g.cue == cue and g.window > 4), 0),
        "cue": cue,
        "centre": centre,
        "reach": reach,
        "size": 1.0,
        "unit": 1 / episode.score,
        "deficit": 0.0,
        "lately": (1.0, value, expected),
    }
    for name, figure in fields.items():
        track[name] = figure
    return track
