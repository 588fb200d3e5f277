"""A channel's recent course, and the cues that compare a sample with it."""

import math

from phasewatch.alarms.detectors.gauges import Cue
from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import REAL, Floats, Struct, array, kernel

OPENING = 5  # samples that only choose the origin and the unit, so that a glitch does not
NEAR, LOCAL, LONG = range(3)
_MEANS = (12, 64, 256)  # samples in each
_STEPS = (64, 1024)  # samples in the mean step: of late, and in the long run
_CALMEST = 0.2  # of the long run's step is added to that of late, or any stir would be a jolt
_WILD = 8.0  # usual sizes that a sample counts for at most, or a glitch would echo for long
_GLITCH = 200.0  # mean steps
_SETTLING = 32  # samples in which the predictor's errors say little: at first, and after a gap
_FINE = 1e-3  # of its level: the unit of a channel that opens with no spread
_FARTHEST = 1e15  # units, whose square single precision still holds
_REGULAR = 0.03  # the share by which the periods of a regular peak may differ
_SHORTEST_PERIOD = 16
_BEATS = 4  # periods that make a peak regular; more once it has proved not to be


class Beat(Struct):
    """The signal's tallest peaks, and whether they come regularly."""

    height: float
    since: int  # rows since the last began
    calm: int  # and since it ended
    period: int
    jitter: int  # the most that two of them differed
    regular: int  # periods on end that were alike
    broken: int  # runs of those that have ended


class Course(Struct):
    """Values are in units from the origin, which keeps them within single precision."""

    seen: int
    opening: Floats = array(REAL, OPENING)
    origin: float
    unit: float
    value: float
    predicted: float
    step: float  # from the sample before
    bends: Floats = array(REAL, 2)  # how much it and the one before differed from theirs
    resolution: float  # the smallest step among normal samples
    settling: int
    followed: int  # samples in the means
    means: Floats = array(REAL, 3)
    steps: Floats = array(REAL, 2)
    glitches: int  # on end
    beat: Beat


@kernel
def scaled(course: Course, value: float) -> float:
    if course.unit == 0:
        return 0.0
    return clip((value - course.origin) / course.unit, -_FARTHEST, _FARTHEST)


@kernel
def arrive(course: Course, value: float, predicted: float, gap: int) -> bool:
    """Take a sample that comes after `gap` unwatched rows. Returns whether it gives cues."""
    course.seen += 1
    if course.seen <= OPENING:
        opening, place = course.opening, (course.seen - 1) % OPENING
        while place and opening[place - 1] > value:
            opening[place] = opening[place - 1]
            place -= 1
        opening[place] = value
        course.origin = opening[2]
        course.unit = max(opening[3] - opening[1], 0.0) or _FINE * abs(course.origin)
        return False
    if course.unit == 0:
        course.unit = abs(value - course.origin)
    value = scaled(course, value)
    course.bends[0], course.bends[1] = abs(value - course.value - course.step), course.bends[0]
    course.step, course.value = value - course.value, value
    course.predicted = value if math.isnan(predicted) else scaled(course, predicted)
    course.settling = max(course.settling - 1, min(2 * gap, _SETTLING), _SETTLING - course.seen)
    if gap or not course.followed:
        course.means[NEAR] = value
    if not course.followed:
        course.means[LOCAL] = course.means[LONG] = value
    return True


@kernel
def find_cues(course: Course, gap: int, cues: Floats) -> None:
    value, means, steps = course.value, course.means, course.steps
    cues[Cue.LEVEL.value], cues[Cue.DEPARTURE.value] = value, value - means[LONG]
    cues[Cue.STEP.value] = math.nan if gap else abs(course.step)
    cues[Cue.SWING.value] = abs(value - means[LOCAL])
    cues[Cue.ERROR.value] = cues[Cue.JOLT.value] = math.nan
    if not course.settling:
        # A fault echoes in the predictor, so a sample that keeps its course is no surprise.
        moved = max(abs(course.step), abs(value - means[NEAR])) + steps[1]
        bent = course.bends[0] + course.bends[1]
        cues[Cue.ERROR.value] = min(abs(value - course.predicted), moved, bent)
        if steps[1] > 0:
            cues[Cue.JOLT.value] = (value - means[NEAR]) / (steps[0] + _CALMEST * steps[1])
    cues[Cue.OVERDUE.value] = _overdue(course.beat, abs(value - means[LONG]), gap, course.seen)


@kernel
def is_glitch(course: Course) -> bool:
    """Whether a sample is so far out that it would spoil a memory too young to judge it."""
    far = abs(course.value - course.means[NEAR]) > _GLITCH * course.steps[1] > 0
    course.glitches = course.glitches + 1 if far and course.seen > 2 * OPENING else 0
    return 0 < course.glitches < 3


@kernel
def follow(course: Course) -> None:
    """Let a sample that is in no fresh episode move the course."""
    means, steps, value = course.means, course.steps, course.value
    course.followed += 1
    if course.step:  # a rest says nothing of how the signal moves
        size = abs(value - means[NEAR])
        for i in range(2):
            known = steps[i] > 0 and course.followed > _MEANS[NEAR]
            taken = min(size, _WILD * steps[i]) if known else size
            steps[i] += (taken - steps[i]) / min(course.seen - OPENING, _STEPS[i])
    for i in range(3):
        means[i] += (value - means[i]) / min(course.followed, _MEANS[i])


@kernel
def _overdue(beat: Beat, height: float, gap: int, age: int) -> float:
    """1 for the few samples after a regular peak should have come, and else 0."""
    beat.since += 1 + gap
    beat.calm += 1 + gap
    if gap > _REGULAR * beat.period:
        beat.regular = 0
    if height > 2 * beat.height or beat.since > max(2 * beat.period, age // 4, 2048):
        beat.height, beat.since, beat.period = height, 0, 0
        beat.regular = beat.broken = 0
    due = beat.regular >= _BEATS and beat.since >= (1 - _REGULAR) * beat.period
    if height > beat.height / (3 if due else 2):
        if beat.calm > max(0.75 * beat.since, _SHORTEST_PERIOD // 2):
            alike = abs(beat.since - beat.period) <= _REGULAR * beat.period + 1
            beat.broken += beat.regular >= _BEATS and not alike
            beat.regular = beat.regular + 1 if alike and beat.since >= _SHORTEST_PERIOD else 0
            beat.jitter = max(beat.jitter, abs(beat.since - beat.period)) if beat.regular else 0
            beat.period, beat.since = beat.since, 0
        beat.height, beat.calm = max(beat.height, height), 0
    late = beat.since - beat.period - 2 * beat.jitter - 2 - beat.period // 100
    trusted = beat.regular >= _BEATS * (1 + beat.broken) ** 2
    return 1.0 if trusted and 0 < late <= 4 else 0.0
