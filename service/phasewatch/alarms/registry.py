"""The detectors that look at every sample. Drift, which looks at whole windows, is apart."""

from phasewatch.alarms import (
    coupling,
    cycle,
    jolt,
    level,
    loudness,
    missing,
    novelty,
    spectrum,
    stuck,
    surprise,
)

OUTAGES = (missing.DETECTOR, stuck.DETECTOR)
"""These decide whether a sample is watched by the others."""

GAUGED = (
    level.DETECTOR,
    loudness.DETECTOR,
    spectrum.DETECTOR,
    coupling.DETECTOR,
    cycle.DETECTOR,
    surprise.DETECTOR,
    novelty.DETECTOR,
    jolt.DETECTOR,
)
"""In the order they run, which is also from the plainest account of a change to the vaguest."""

DETECTORS = OUTAGES + GAUGED
