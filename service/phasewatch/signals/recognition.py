"""Tells a channel's kind from its readings so far, one reading at a time.

Each kind has a tracker that gathers evidence for it. All of them always run, so a kind that a user
gives takes effect at once. `kinds` turns what they find into what the models and detectors see.
"""

import math

import numpy as np
from numba.extending import register_jitable

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import REAL, Floats, Struct, array, kernel

ANALOG, COUNTER, ANGLE, STATE, BOUNDED, SLOW, ON_CHANGE = range(7)  # as in `ChannelKind`
FALL, RESET, BACK = 1, 2, 3  # a counter fell; then it counted on from there, or came back

MOST_STATES = 8
DEGREES, RADIANS = 360.0, 2 * math.pi

_DOUBT = 3.0  # readings that do not fit a kind, in short order, before it is given up
_FORGIVEN = 1 / 8  # of one such, for each reading that fits
_RISES, _BLOCK = 48, 8  # that a counter must have made; over which its pace is taken
_SWINGS = 2  # of that pace, up and down. Wear may slow down and then speed up, which is one.
_BLURRED, _SCATTERED = 2.0, 8.0  # how far noise moves a block's pace: in the level, or in the rate
_SINGLE = 1.5e-7  # of a reading: what single precision may have done to half a step
_REGISTER = 1000.0  # totals grow beyond this, while units are chosen so that measurements do not
_RESUMED = 16  # times the wait before, a standstill is no slowing down
_TIMELY = 5  # blocks; a curve passes through the pace of a clock sooner
_RUN_IN = 3600  # rows that a clock had counted before its first reading, and a ramp had not
_TOOTH = 256  # rows; a straight rise from zero that starts again sooner is a cycle, and no counter
_TURNING = 12.0  # more readings whose pace kept its course than turned; noise turns it more often
_CLOCK_STEPS = (1, 2, 5, 10, 15, 30)  # seconds or minutes at which rows are usually written
_PUNCTUAL = 0.12  # of the time between two resets, which allows for the lengths of months
_ROUNDED = 1.001  # 3.1416 is within half a turn
_WRAPS = 4.4  # nats: one wrap of a signal that moves a degree a row, or several of a rougher one
_STEADY = 0.9  # of its steps' sizes add up, in an angle that spins
_HIGHEST_STATE = 15
_LEAST_ROWS, _VISITS = 64, 4  # to tell states from a coarse measurement; visits for each state
_REST = 8.0  # times as long as the channel stays on other values
_LEAST_CHANGES = 16
_REGULAR, _ALIKE = 16.0, 12.0  # nats, as missing samples at random would have to give


class Rises(Struct):
    """The pace of a channel that has not fallen. Paces are logarithms of the rise for each row."""

    count: int
    total: float
    rows: int
    block_total: float
    block_rows: int
    wait: int  # the rows that the latest took
    pace: float  # and its pace
    change: float  # of that
    jitter: float  # the largest recent such change
    course: float  # the evidence that the pace swings within a block
    extreme: float  # the blocks' pace where it last turned, or has gone furthest since
    direction: int  # in which it last moved; 0 while it has been even
    swings: int
    timely: int  # blocks on end after which it had kept time
    resumed: int  # whether it has stood still, and then gone on
    fractional: int  # whether a reading was not whole


class Counter(Struct):
    found: int
    top: float  # the reading that it counts on from
    age: int  # rows since then
    earlier: float  # the one before
    earlier_age: int
    interrupted: int  # whether the next reading comes from another recording
    fallen: int  # whether the latest reading lies below `top`
    announced: int  # whether that fall was news
    returns: int  # whether the last fall was a glitch
    rate: float  # the latest, for each row
    step: float  # the latest rise
    rises: Rises
    doubt: float
    emptied: int  # falls that took back most of its rise, and were no resets
    since_reset: int
    between_resets: int
    punctual: int  # whether the last two such times were the same
    floor: float  # the reading that it last fell to
    modulus: float  # at which its register has rolled over


class Angle(Struct):
    found: int
    period: float  # of a turn; 0 if the readings fit none
    signed: int  # whether they lie about zero
    last: float
    step: float  # the latest, around the circle and for each row
    usual: float  # its usual size
    drift: float  # and its mean
    spinning: int  # whether it goes round and round
    forwards: float  # the evidence of wraps in each direction; a spike gives both, and counts once
    backwards: float
    doubt: float
    turns: float  # added to a reading, they make the signal continuous
    centre: float  # the mean direction
    folds: float  # turns that keep a reading near it
    count: int


class States(Struct):
    found: int
    refuted: int
    count: int
    values: Floats = array(REAL, MOST_STATES)
    brief: int  # visits of one row


class Bound(Struct):
    found: int
    value: float  # the extreme reading
    repeats: int  # of it


class Pace(Struct):
    slow: int
    period: float  # rows from one reading to the next
    regular: float  # the evidence for that
    idle: int  # rows since one was last due
    on_change: int
    alike: float  # the evidence that readings are a deadband apart
    step: float  # the last one that was not zero
    rose: int
    pause: int  # the last one that was longer than a row


class Filling(Struct):
    """Whether the value changes only every so many rows, and is repeated between."""

    found: int
    period: float
    evidence: float
    periods: float  # that the last change took
    step: float  # its size
    before: float  # and the value that it left


class Channel(Struct):
    given: int  # the kind that a user chose, plus one
    form: int  # ANALOG, COUNTER or ANGLE, as of the latest row
    slow: int
    filled: int  # whether it is slow, and repeats a reading until the next
    on_change: int
    may_rest: int  # as of the latest row
    readings: int
    changes: int
    last: float
    watched: float  # that reading, as the detectors saw it
    run: int  # readings of that value
    run_before: int
    finest: float  # step
    dwell: int  # rows of it
    empty: int  # rows since that came without a reading
    elapsed: int  # rows since, with those that a jump in time left out
    low: Bound
    high: Bound
    counter: Counter
    angle: Angle
    states: States
    pace: Pace
    filling: Filling


@kernel
def is_kind(channel: Channel, kind: int, found: int) -> bool:
    """Whether to treat the channel as this kind. A given pace leaves the rest open, and so on."""
    given = channel.given - 1
    if given < 0 or (given != ANALOG and (given >= SLOW) != (kind >= SLOW)):
        return found != 0
    return given == kind


@kernel
def count(channel: Channel, value: float) -> tuple[float, int]:
    """A counter's rate, or NaN where it fell, and news of a fall."""
    counter, step = channel.counter, value - channel.last
    rate, news = step / channel.elapsed, 0
    modulus = _modulus(counter, channel.last, value, channel.elapsed) if step < 0 else 0.0
    if modulus:
        counter.modulus, rate = modulus, (step + modulus) / channel.elapsed
    elif step < 0:
        counter.doubt += 1
        if not counter.fallen and counter.earlier <= value < (counter.earlier + counter.top) / 2:
            rate = (value - counter.earlier) / counter.earlier_age  # the last one was a spike
        elif value < channel.last / 2:
            rises = counter.rises
            brief = channel.last * rises.rows < _TOOTH * rises.total
            tooth = brief and rises.jitter < 1 and not rises.direction
            counter.found |= rises.count >= _RISES and value < channel.last / 10 and not tooth
            late = counter.since_reset - counter.age - counter.between_resets
            if not (counter.fallen or abs(late) < _PUNCTUAL * counter.between_resets):
                news = counter.announced = FALL
            counter.fallen = 1
            return math.nan, news
        else:
            counter.rises.count = counter.rises.resumed = 0
            counter.emptied += step / 8 < value - channel.low.value < -step
            if counter.fallen:
                return rate, news
    elif counter.fallen:
        if step == 0:
            return 0.0, news
        onwards = (value - counter.top) / counter.age
        counter.returns = onwards >= 0 and abs(onwards - counter.rate) < abs(rate - counter.rate)
        if counter.returns:
            rate = onwards
        else:
            between = counter.since_reset - counter.age
            counter.punctual, counter.floor = between == counter.between_resets, channel.last
            counter.between_resets, counter.since_reset = between, counter.age
        news = counter.announced * (BACK if counter.returns else RESET)
        counter.fallen = counter.announced = 0
    counter.earlier, counter.earlier_age = counter.top, counter.age
    counter.top, counter.age = value, 0
    counter.modulus *= value < counter.modulus
    if 0 < step <= channel.last and counter.doubt < _DOUBT:
        counter.step, counter.doubt = step / channel.elapsed, max(0.0, counter.doubt - _FORGIVEN)
        _note_rise(counter.rises, value, step, channel.dwell, channel.low.repeats >= _RISES)
    if abs(rate - counter.rate) > 1e-15 * abs(value):  # more than the subtraction's rounding
        counter.rate = rate
    return counter.rate, news


@kernel
def _note_rise(rises: Rises, value: float, step: float, wait: int, began_idle: bool) -> None:
    """Count the swings of the pace. Rounding and a sensor's noise make none, as they do not add up.

    Noise in the rate does, in wear as well. It counts only in readings that look like totals.
    """
    pace, before = math.log(step) - math.log(wait), rises.wait
    change, rises.wait = pace - rises.pace, wait
    if min(abs(change), abs(rises.change)) > 0.03 and value >= _REGISTER:
        rises.course = max(rises.course + math.copysign(1.0, change * rises.change), 0.0)
    jitter, rises.change = max(abs(change), 0.98 * rises.jitter), change
    rises.count, rises.pace, rises.jitter = rises.count + 1, pace, jitter * (rises.count > 1)
    rises.fractional |= value != np.floor(value)
    if rises.count == 1:  # whose wait began before the readings did
        rises.total = rises.block_total = rises.course = 0.0
        rises.rows = rises.block_rows = rises.direction = rises.swings = rises.timely = 0
        return
    rises.resumed |= rises.count > _RISES and wait > _RESUMED * max(
        before, rises.rows / rises.count
    )
    rises.block_total, rises.block_rows = rises.block_total + step, rises.block_rows + wait
    if rises.count % _BLOCK != 1:
        return
    pace = math.log(rises.block_total) - math.log(rises.block_rows)
    moved = pace - rises.extreme
    # A level in whole degrees that begins to climb does so one at a time.
    tally = value >= _REGISTER or not (rises.fractional or (began_idle and step == 1))
    noise = 0.01 + (_BLURRED * min(jitter, 2.0) if tally else _SCATTERED * jitter) / _BLOCK
    if moved * rises.direction > 0 or rises.count < 3 * _BLOCK:  # until the jitter is known
        rises.extreme = pace
    elif abs(moved) > noise:
        rises.swings += rises.direction != 0
        rises.extreme, rises.direction = pace, 1 if moved > 0 else -1
    rises.total, rises.rows = rises.total + rises.block_total, rises.rows + rises.block_rows
    rises.block_total, rises.block_rows = 0.0, 0
    rises.timely = (rises.timely + 1) * _keeps_time(rises)


@kernel
def _keeps_time(rises: Rises) -> bool:
    """Whether each row adds a usual step of a clock, in seconds, minutes or hours."""
    pace, found = rises.total / rises.rows, False
    for unit in (60.0, 1.0, 1 / 60, 1 / 3600):
        for step in _CLOCK_STEPS:
            found |= abs(pace / (step * unit) - 1) < 0.003
    return found and not rises.direction


@kernel
def _modulus(counter: Counter, top: float, value: float, rows: int) -> float:
    """The size of a register in bytes or digits, if a fall is an ordinary step across its end."""
    if top < 200 or counter.fallen or counter.doubt >= _DOUBT:
        return 0.0
    size = min(256.0 ** (np.log2(top) // 8 + 1), 10.0 ** (math.log10(top) // 1 + 1))
    reach = min(3 * rows * max(counter.rate, counter.step), top / 4)
    return size if value >= 0 and size - top + value <= reach else 0.0


@kernel
def is_counter(channel: Channel) -> bool:
    """Wear only rises too. But what a meter counts comes and goes, or else it is time itself."""
    counter, rises = channel.counter, channel.counter.rises
    if counter.doubt >= _DOUBT or counter.emptied > 1 or channel.low.value < 0:
        counter.found = 0
    elif rises.count > _RISES and not counter.found:
        swings = rises.swings >= _SWINGS or rises.course >= _TURNING
        old = channel.low.value >= min(_REGISTER, _RUN_IN * rises.total / max(rises.rows, 1))
        counter.found = swings or rises.resumed != 0 or (rises.timely >= _TIMELY and old)
    return is_kind(channel, COUNTER, counter.found)


@kernel
def may_rest(channel: Channel) -> bool:
    """Whether a counter began idle, and has not now stood still for twice as long."""
    idle = channel.low.repeats
    return channel.form == COUNTER and idle >= _RISES and channel.run <= 2 * idle


@register_jitable
def period_of(low: float, high: float) -> float:
    """The turn, in radians or degrees, that holds readings of this range; 0 if neither does."""
    reach = high if low >= 0 else 2 * max(high, -low)
    return RADIANS if reach <= RADIANS * _ROUNDED else DEGREES * (reach <= DEGREES * _ROUNDED)


@kernel
def turn(channel: Channel, value: float) -> None:
    """Follow an angle. A jump is a wrap the more surely, the nearer it comes to a whole turn."""
    angle, given = channel.angle, channel.given == ANGLE + 1
    if angle.found and not given:
        least = -angle.signed * angle.period / 2 * _ROUNDED
        stray = not least <= value <= least + angle.period * _ROUNDED
        angle.doubt = angle.doubt + 1 if stray else max(0.0, angle.doubt - _FORGIVEN)
        angle.found = angle.doubt < _DOUBT
        if stray and angle.found:
            return
    if given or not angle.found:
        period = period_of(channel.low.value, channel.high.value)
        period = DEGREES if given and not period else period
        if period != angle.period or angle.doubt:
            angle.forwards = angle.backwards = angle.doubt = angle.turns = angle.folds = 0.0
            angle.period, angle.count = period, 0
        angle.signed = channel.low.value < 0
    before, angle.last = angle.last, value
    if not angle.period or channel.readings == 0:
        return
    wraps = np.floor((before / 2 - value / 2) / angle.period * 2 + 0.5)
    moved = value - before + wraps * angle.period
    step, angle.step = abs(moved), clip(moved, -angle.period, angle.period) / channel.elapsed
    if wraps and before != 0 and value != 0 and not angle.found:  # zero may stand for no reading
        evidence = math.log(angle.period / 4 / max(step, angle.usual, angle.period / 1000))
        evidence *= 1 + is_steady(angle)  # then its pace foretold the wrap, too
        if wraps > 0:
            angle.forwards = max(angle.forwards + evidence, -_WRAPS)
        else:
            angle.backwards = max(angle.backwards + evidence, -_WRAPS)
        angle.found = max(angle.forwards, angle.backwards) >= _WRAPS
    if step > 0:
        share, signed = 1 / min(channel.changes, 32), clip(moved, -angle.period, angle.period)
        angle.usual += share * (abs(signed) - angle.usual)
        angle.drift += share * (signed - angle.drift)
    if is_kind(channel, ANGLE, angle.found):
        angle.turns, angle.folds = angle.turns + wraps, angle.folds + wraps
    else:
        angle.turns, angle.folds, angle.count, angle.spinning = 0.0, 0.0, 0, 0


@kernel
def is_steady(angle: Angle) -> bool:
    return abs(angle.drift) > _STEADY * angle.usual


@kernel
def note_value(channel: Channel, value: float) -> None:
    """Follow the values that a channel stays on: its states, and its bounds."""
    states, changed = channel.states, value != channel.last or channel.readings == 0
    if changed:
        states.brief += channel.dwell == 1
        step = abs(value - channel.last)
        channel.finest = min(channel.finest, step) if channel.readings else math.inf
        channel.changes, channel.run_before = channel.changes + 1, channel.run
        channel.run = channel.dwell = 0
    channel.run += 1
    if changed and (not states.refuted or states.count < MOST_STATES):
        known = False
        for i in range(states.count):
            known |= states.values[i] == value
        if not known and states.count < MOST_STATES:
            states.values[states.count], states.count, known = value, states.count + 1, True
        if not (known and 0 <= value <= _HIGHEST_STATE and value == np.floor(value)):
            states.refuted, states.found = 1, 0
    if not (states.refuted or states.found) and states.count > 1:
        truth = channel.high.value == 1 and value <= 1
        tried = channel.changes >= _VISITS * states.count
        lasting = _VISITS * states.brief < channel.changes
        states.found = lasting and (tried or (truth and channel.readings >= _LEAST_ROWS))
    _note_bound(channel, channel.low, value, value < channel.low.value)
    _note_bound(channel, channel.high, value, value > channel.high.value)


@kernel
def _note_bound(channel: Channel, bound: Bound, value: float, passed: bool) -> None:
    if passed or channel.readings == 0:
        bound.found, bound.value, bound.repeats = 0, value, 0
    elif value == bound.value and channel.run > 1:
        bound.repeats += 1
        elsewhere = (
            channel.readings - channel.low.repeats - channel.high.repeats
        ) / channel.changes
        usual = max(elsewhere, channel.run_before)  # a rounded curve slows down to its turn
        rested = channel.changes >= _LEAST_CHANGES and channel.run >= _REST * usual
        fine = channel.high.value - channel.low.value >= _LEAST_CHANGES * channel.finest
        bound.found |= rested and fine


@kernel
def note_pace(channel: Channel, value: float) -> None:
    """Readings come at a slower pace than the rows, or whenever the value has moved enough."""
    pace, rows, step = channel.pace, channel.empty + 1, abs(value / 2 - channel.last / 2)
    if rows > 1 or pace.regular > 0 or channel.given == SLOW + 1:
        slack, due = 0.6 + 0.15 * pace.period, max(1.0, round(rows / max(pace.period, 1.0)))
        if rows > 1 and abs(rows - pace.period) <= slack:
            pace.period += (rows - pace.period) / 8
            pace.regular = min(pace.regular + min(math.log(rows), 2.0), 2 * _REGULAR)
        elif not pace.slow:
            pace.period, pace.regular = rows, 0.0
        elif rows == 1 or abs(rows - due * pace.period) > slack:  # else some were merely lost
            pace.regular -= _REGULAR / 4
        pace.slow = pace.regular >= _REGULAR or (pace.slow and pace.regular > 0)
    if channel.elapsed > 1 and channel.elapsed != pace.pause:
        alike = pace.step / 1.5 < step < pace.step * 1.5
        pace.alike = min(max(pace.alike + (1 if alike else -1 if step else -2), 0.0), 2 * _ALIKE)
        pace.pause = channel.elapsed
    elif step == 0:  # a sender on change would have left this out
        pace.alike = max(pace.alike - 2, 0.0)
    elif abs(step - pace.step) < step / 50 and (value > channel.last) != pace.rose:
        pace.alike = max(pace.alike, min(pace.alike + 1, _ALIKE - 2))  # a gap must still confirm it
    elif step < pace.step / 1.5 and not pace.on_change:  # or noise would add up to a deadband
        pace.alike = max(pace.alike - _FORGIVEN, 0.0)
    pace.on_change = pace.alike >= _ALIKE or (pace.on_change and pace.alike > 0)
    if step:
        pace.step, pace.rose = step, value > channel.last


@kernel
def note_change(channel: Channel, value: float) -> None:
    """A reading that is filled forward changes only when one is due, though not always then.

    So does a rounded ramp, but by like steps after like waits, and a schedule, among a few levels.
    """
    filling, rows, step = channel.filling, channel.dwell, abs(value / 2 - channel.last / 2)
    periods = max(1.0, np.rint(rows / filling.period)) if filling.evidence > 0 else 1.0
    off = abs(rows - periods * filling.period)
    if rows > 1 and off <= 0.7 + filling.period / 7 and not channel.empty:
        filling.period += (rows / periods - filling.period) / min(2 + filling.evidence / 2, 8)
        blur = _SINGLE * abs(value)
        varied = abs(step - filling.step) > max(step / 50, blur)
        if value != filling.before and step > blur and (varied or periods != filling.periods):
            odds = math.log(filling.period) - (0.0 if varied and periods == 1 else 0.3 + 2 * off)
            filling.evidence = clip(filling.evidence + min(odds, 2.0), 0.0, 2 * _REGULAR)
    elif filling.found:
        filling.evidence -= _REGULAR / 4
    else:
        filling.period, filling.evidence, periods = rows, 0.0, 1.0
    filling.periods, filling.step, filling.before = periods, step, channel.last
    many = channel.states.refuted and channel.states.count == MOST_STATES
    filling.found = many and filling.evidence > _REGULAR * (not filling.found)
    if filling.found:
        channel.pace.period = filling.period
