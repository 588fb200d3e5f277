"""Between an episode and the kernel's track of it, in both directions."""

import math
from typing import Any

from phasewatch.alarms.detectors import outages
from phasewatch.alarms.detectors.channel import BRIEF, FREEZE, FRESH, GAP, GRAVER, STANDING, TRACKS
from phasewatch.alarms.detectors.course import LONG
from phasewatch.alarms.detectors.episode import ASPECTS, KINDS, Episode
from phasewatch.alarms.detectors.gauges import GAUGES, OUTAGE, Cue
from phasewatch.alarms.detectors.habits import FADED, Occurrence

_PEAKED = ("level", "loudness", "error")  # whose value is the witness's cue
_WITNESSES = {"level": Cue.LEVEL, "relation": Cue.LEVEL, "loudness": Cue.SWING, "error": Cue.ERROR}


def occurrence(track: Any, born: int, ahead: float) -> Occurrence:
    """For a new track of a channel `born` at that row. Local time is so many seconds `ahead`."""
    number, clock = int(track["number"]), float(track["onset_time"]) + ahead
    gradual = bool(track["aspect"] != OUTAGE and track["score"] < GRAVER)
    known = None if math.isnan(clock) else clock
    return Occurrence(number, int(track["onset"]), known, gradual, born, serial=number)


def read(state: Any, track: Any, one: Occurrence, channel: int, count: int) -> Episode:
    """The episode on a track of a channel's `state`, after `count` rows."""
    kind, aspect = KINDS[track["kind"] % len(KINDS)], ASPECTS[track["aspect"] % len(ASPECTS)]
    value, expected = float(track["value"]), float(track["expected"])
    if kind != "missing":
        origin, unit = _scale(state, aspect)
        value, expected = origin + unit * value, origin + unit * expected
    elif track["cue"] == Cue.LOSS:
        value, expected = 1 / (1 + value), 1 / (1 + expected)
    episode = Episode(
        channel,
        kind,
        aspect,
        count if one.index is None else one.index,
        one.onset,
        float(track["onset_time"]),
        count,
        value,
        expected,
        min(max(float(track["score"]), 1.0), 1e9),
        int(track["precedent"]) if track["precedent"] > 0 else None,
        one.repeats,
        number=one.serial,
    )
    if track["open"]:
        return episode
    end = max(int(track["end"]), one.onset)
    return episode._replace(end=end, end_time=float(track["end_time"]), outcome="returned")


def in_hindsight(state: Any, track: Any, episode: Episode) -> Episode:
    """What stood and is over was an anomaly if it was brief. A trend is told by its peak."""
    if episode.end is None or episode.kind not in ("shift", "trend"):
        return episode
    if episode.end - episode.onset < BRIEF:
        return episode._replace(kind="anomaly")
    faded = track["size"] < FADED * track["largest"]
    if episode.kind != "trend" or not faded or episode.aspect not in _PEAKED:
        return episode
    origin, unit = _scale(state, episode.aspect)
    peak = float(track["centre"] + track["largest"] * track["reach"])
    return episode._replace(value=origin + unit * peak)


def place_of(state: Any, one: Occurrence) -> int:
    """Among a channel's tracks. Where too many stand at once, the newest share the last."""
    tracks = state["tracks"]
    places = [place for place, own in enumerate(tracks["number"].tolist()) if own == one.number]
    return max(places, key=lambda p: (tracks[p]["open"], p != FRESH), default=TRACKS - 1)


def _scale(state: Any, aspect: str) -> tuple[float, float]:
    """The origin and the unit of a track's figures."""
    origin = 0.0 if aspect in ("loudness", "error") else float(state["course"]["origin"])
    return origin, float(state["course"]["unit"])


def reopen(channel: Any, episode: Episode, count: int, over: bool) -> Any:
    """Give a track to an open episode whose state was lost, and return that.

    `over` says that learning from the log would have found it again.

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
    origin, unit = _scale(channel, episode.aspect)
    value, expected = (
        (figure - origin) / (unit or 1) for figure in (episode.value, episode.expected)
    )
    cue, centre, reach = _WITNESSES.get(episode.aspect, -1), expected, value - expected
    if not (math.isfinite(reach) and reach) or outage:
        cue = -1
    if cue < 0 and not outage and (over or episode.kind == "anomaly"):
        cue, centre, reach = Cue.LEVEL, course["means"][LONG], math.inf
    fields = {
        "open": 1,
        "hushed": 0,
        "accepted": 0,
        "established": 0,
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
        "largest": 1.0,
        "unit": 1 / episode.score,
        "deficit": 0.0,
        "lately": (1.0, value, expected),
    }
    for name, figure in fields.items():
        track[name] = figure
    return track
