"""A producer's rows that the server has not yet stored: which are sent and answered. No I/O."""

import math
import operator
from array import array
from bisect import bisect_right

from phasewatch_client.errors import PhasewatchError
from phasewatch_client.frames import Block, Floats, Predictions, Shape, flat

FRAME_ROWS, FRAME_VALUES = 1_000, 10_000
# The least history that a server keeps, so a replay always reaches back to the first lost reply.
IN_FLIGHT = 20_000
FRAMES_IN_FLIGHT = IN_FLIGHT // FRAME_ROWS
_UNTIMED = array("d", [math.nan])


class Backlog:
    """Every counter is an index of the session, which had taken `index` rows at the start."""

    def __init__(self, index: int, stored: int, shape: Shape, last_time: float | None) -> None:
        self.end = self.sent = self.answered = index
        self.stored = stored
        self.shape = shape
        self.width = len(shape.names) if shape.names else 1
        self._frame = min(FRAME_ROWS, FRAME_VALUES // self.width)
        self._values: Floats = array("d")
        self._times: Floats = array("d")
        self._last_time = -math.inf if last_time is None else last_time
        self._turns: list[int] = []  # where rows start or stop having times
        self._first = self._origin = index

    @property
    def settled(self) -> int:
        """The rows before this are answered and stored, so they are never needed again."""
        return min(self.stored, self.answered)

    def add(self, values: Block, times: "Floats | None") -> None:
        """A late time is refused here, as the server's refusal would end the stream."""
        if times:
            if times[0] <= self._last_time or not all(map(operator.lt, times, times[1:])):
                raise PhasewatchError("out_of_order", "each time must be after the one before it")
            self._last_time = times[-1]
        if values and self._times and math.isnan(self._times[-1]) == bool(times):
            self._turns.append(self.end)
        self._values += flat(values)
        self._times += times or _UNTIMED * len(values)
        self.end += len(values)

    def next_frame(self) -> "tuple[int, Block, Floats | None] | None":
        """Take the next index, rows and times to send, if there are any and room for them."""
        start, turn = self.sent, bisect_right(self._turns, self.sent)
        stop = min(self.end, start + self._frame, *self._turns[turn : turn + 1])
        if start == stop or stop - self.answered > FRAMES_IN_FLIGHT * self._frame:
            return None
        self.sent = stop
        values, times = self._between(start, stop)
        return start, values, None if math.isnan(times[0]) else times

    def resume(self, index: int, shape: Shape) -> None:
        """Go on from a new connection's `ready` frame."""
        oldest = max(self.stored, self._origin)
        if not oldest <= index <= self.end:
            message = f"the session is at sample {index}, not between {oldest} and {self.end}"
            raise PhasewatchError("gap", message)
        if shape != self.shape:
            raise PhasewatchError("superseded", "someone else has changed the session's columns")
        self.sent = index

    def answer(self, reply: Predictions) -> Predictions | None:
        """Return what is new in a reply or a replay, with the rows that it answers."""
        start, stop = self.answered, reply.index + len(reply)
        if reply.index > start:
            raise PhasewatchError("gap", f"the predictions from sample {start} on are gone")
        if stop <= start:
            return None
        reply = reply.between(start, stop)
        reply.values, reply.times = self._between(start, stop)
        self.answered = stop
        return reply

    def store(self, index: int) -> None:
        self.stored = max(self.stored, index)
        spent = self.settled - self._first
        # Dropping moves the rest, so wait for half: a long array then costs linear time.
        if 2 * spent >= len(self._times):
            self._first += spent
            del self._values[: spent * self.width], self._times[:spent]
            del self._turns[: bisect_right(self._turns, self._first)]

    def _between(self, start: int, stop: int) -> "tuple[Block, Floats]":
        start, stop = start - self._first, stop - self._first
        values = self._values[start * self.width : stop * self.width]
        return self.shape.given(values), self._times[start:stop]
