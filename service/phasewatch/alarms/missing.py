"""A channel has dropped out for longer than is usual for it."""

from phasewatch.alarms.measures import runs
from phasewatch.alarms.measures.contract import MISSING, Detector
from phasewatch.kernels.compiling import Record, kernel
from phasewatch.signals.samples import Floats

LEAST_ROWS = 16


@kernel
def _step(gaps: Record, channels: Record, own: int, cues: Floats) -> None:
    context = channels[own].context
    if gaps.length == 0:
        gaps.onset = context.row  # its time stays that of the last sample
    gaps.length += context.skipped + (not context.watched)
    if context.skipped or not context.watched:
        runs.judge(gaps, context, 0.0, LEAST_ROWS, MISSING)
    if context.watched:
        if gaps.ended == 0:
            gaps.length = 0  # the wait for a first sample is no gap
        runs.restart(gaps, context, 0.0)


DETECTOR = Detector(
    "missing", 1, runs.RUNS, _step, lasting=lambda seen: f"{seen.name} went missing", stays="away"
)
