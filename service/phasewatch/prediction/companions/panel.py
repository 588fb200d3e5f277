"""What the channels of a table know of each other, and the reviews that keep it current.

A channel reads the columns whose past follows its errors.
Each review tests a fixed number of columns against every channel, so the cost grows only with the
channels. The evidence is the largest squared t statistic over the lags. Its variance comes from
the products themselves, so that neither a glitch nor a shared burst can raise it.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from phasewatch.kernels.compiling import Floats, Vector, entry_point
from phasewatch.kernels.lanes import WIDTH, fma, load, splat_like, total
from phasewatch.prediction.companions import correction, lines
from phasewatch.prediction.companions.lines import FARTHEST, LAGS, MOST_DRIVERS, PAGE
from phasewatch.sections import Section

MOST_COMPANIONS = 8
LINK = np.dtype([("evidence", "<f4"), ("delay", "u1"), ("companion", "?"), ("driver", "?")])
"""What a channel knows of a column."""

_TESTED = 32  # columns a review
_ERROR_LAGS = 4  # of another channel's errors; the first lags of its steps count as prompt too
_SIGNIFICANT, _CHANCE = 30.0, 9.0  # t statistics of 5.5 and 3, squared
_DECAY = 0.98
_INCUMBENT = 2.0  # how much stronger the evidence for a column must be to replace another
_UNEXPLAINED = 0.4  # mean error over mean step
_EARLY = 2  # lags that are read before a dead time ends


@entry_point
def _evidence(errors: Vector, others: Vector, found: Vector) -> None:
    """Fill `found[channel, other, lag]` for the other's value `lag + 1` rows before an error."""
    for channel in range(len(errors)):
        own = errors[channel]
        for other in range(len(others)):
            earlier = others[other]
            for lag in range(found.shape[2]):
                sums = squares = splat_like(own, 0.0)
                for i in range(0, (own.size - LAGS) // WIDTH * WIDTH, WIDTH):
                    products = load(own, i) * load(earlier, i + 1 + lag)
                    sums, squares = sums + products, fma(products, products, squares)
                found[channel, other, lag] = total(sums) ** 2 / (total(squares) + 1e-30)


def warm_up() -> None:
    nothing = np.zeros((0, 0), np.float32)
    _evidence(nothing, nothing, nothing[None])


def screen(links: Vector, columns: Vector, head: int, turn: int) -> None:
    """Add to the evidence in `links`, which is channels by columns."""
    channels, width = links.shape
    errors = columns["lines"][:, lines.ERRORS][:, head:]
    tested = (turn * _TESTED + np.arange(min(_TESTED, width))) % width
    steps = -np.diff(columns["lines"][tested, head : head + errors.shape[1] + 1])
    errors, steps = _normalised(errors), _normalised(steps)
    by_steps = np.empty((channels, len(tested), LAGS), np.float32)
    by_errors = np.empty((channels, len(tested), _ERROR_LAGS), np.float32)
    _evidence(errors[width - channels :], steps, by_steps)
    _evidence(errors[width - channels :], errors[tested], by_errors)
    prompt = np.maximum(by_steps[..., :_ERROR_LAGS], by_errors).max(axis=2)
    found = np.maximum(prompt, by_steps.max(axis=2))

    known = links[:, tested]
    # A dead time is set when a column first shows its worth, unless members have used that up.
    first = (found > _SIGNIFICANT) & (known["evidence"] == 0) & ~known["driver"]
    late = np.maximum((by_steps > found[..., None] / 2).argmax(axis=2) - _EARLY, 0)
    known["delay"] = np.where(first, np.where(prompt < _CHANCE, late, 0), known["delay"])
    faded = np.maximum(_DECAY * known["evidence"], _SIGNIFICANT) * (known["evidence"] > 0)
    known["evidence"] = np.maximum(faded, found * (found > _SIGNIFICANT))
    links[:, tested] = known


def _unexplained(columns: Vector, channels: int, head: int) -> Vector:
    """Whether each channel's own past says so little that drivers can do it no harm."""
    own = columns["lines"][-channels:]
    errors, steps = (
        own[:, lines.ERRORS][:, head:][:, : lines.PAGE],
        np.diff(own[:, head:][:, : lines.PAGE]),
    )
    sizes = [np.abs(series / lines.PAGE).sum(axis=1) for series in (errors, steps)]
    return np.asarray(sizes[0] > _UNEXPLAINED * sizes[1])


def choose(links: Vector, hopeful: Vector) -> None:
    """Mark each channel's companions and drivers.

    Inputs need no evidence to be companions, and nor does any column of a narrow table. The
    evidence misses rare and nonlinear effects, so an input also drives where that is `hopeful`.
    """
    channels, width = links.shape
    is_input = np.arange(width) < width - channels
    others = np.arange(width) != np.arange(width - channels, width)[:, None]
    evidence = links["evidence"]
    narrow = width - 1 <= MOST_COMPANIONS
    for role, most, eligible in (
        ("companion", MOST_COMPANIONS, is_input | narrow | (evidence > 0)),
        ("driver", MOST_DRIVERS, (is_input & hopeful) | (evidence > 0)),
    ):
        merit = (evidence + is_input * _CHANCE + 1) * np.where(links[role], _INCUMBENT, 1.0)
        merit *= others & (eligible | links[role])
        best = np.argsort(-merit, axis=1, kind="stable")[:, :most]
        links[role] = False
        np.put_along_axis(links[role], best, np.take_along_axis(merit, best, axis=1) > 0, axis=1)


def _normalised(series: Vector) -> Vector:
    sizes = np.abs(series / series.shape[1]).sum(axis=1, keepdims=True)
    scaled = np.divide(series, sizes, out=np.zeros_like(series), where=sizes > 0)
    return np.ascontiguousarray(scaled.clip(-FARTHEST, FARTHEST), np.float32)


_FIRST_REVIEW = 32  # rows; the interval then doubles until it is a page
_FIRST_SCREENING = 128
_HELPED = 1.15  # a correction of 0.6 dB shows that the other columns matter


class Panel:
    VERSION = 1

    def __init__(self, channels: int, inputs: int) -> None:
        self.inputs, self.rows = inputs, 0
        self.columns = np.zeros(channels + inputs, lines.Column)
        self.links = np.zeros((channels, channels + inputs), LINK)
        self.filters = np.zeros(channels, correction.Filter)
        self._tables = np.zeros((channels, correction.TERMS), correction.Term)
        self.flat: Floats = self.columns.view(np.float64)

    @property
    def nbytes(self) -> int:
        return self.columns.nbytes + self.links.nbytes + self.filters.nbytes

    @property
    def head(self) -> int:
        """Where the next row goes in every line."""
        return PAGE - 1 - self.rows % PAGE

    @property
    def room(self) -> int:
        """The rows that may come before the next review."""
        early = max(_FIRST_REVIEW, 1 << self.rows.bit_length()) - self.rows
        return min(early, self.head + 1)

    def correct(self, rows: Floats, imagined: bool, first: int, stop: int) -> None:
        """Correct the engine's rows, once the lines hold every column's."""
        arrays = self.filters, self._tables, self.columns, self.flat
        correction.correct(*arrays, self.head, rows, first, stop, imagined)

    def advance(self, rows: int, drivers: Vector | None) -> None:
        """Move past rows that fit the room. A review that falls due updates the `drivers`."""
        due, newest = rows == self.room, self.head + 1 - rows
        self.rows += rows
        if due and drivers is not None:
            before = self._roles()
            held = self.columns["lines"][:, lines.VALUES][:, newest : newest + self.rows]
            moved = lines.standardise(self.columns, held)
            if self.rows >= _FIRST_SCREENING:
                screen(self.links, self.columns, newest, self.rows // PAGE)
            unexplained = _unexplained(self.columns, len(self.links), newest)
            varied = (self.columns["scale"] > 0) & (self.rows >= PAGE)
            helped = self.filters["before"] > _HELPED * self.filters["after"]
            choose(self.links, (unexplained | helped)[:, None] & varied)
            read = self.links["companion"] | self.links["driver"]
            stale = ((before != self._roles()) | (read & moved)).any(axis=1) | moved[self.inputs :]
            self.connect(drivers, np.flatnonzero(stale).tolist())
        if self.rows % PAGE == 0:
            lines.turn_page(self.columns)

    def _roles(self) -> Any:
        roles = self.links["companion"] + 2 * self.links["driver"]
        return roles + 4 * (roles > 0) * self.links["delay"]

    def connect(self, drivers: Vector, channels: list[int] | None = None) -> None:
        """Tell each channel's members and filter what to read.

        Given `channels`, only those, and a filter whose inputs have changed starts again.
        """
        for channel in range(len(self.links)) if channels is None else channels:
            link, own = self.links[channel], drivers[channel]
            chosen = np.flatnonzero(link["driver"])[:MOST_DRIVERS]
            starts = chosen * lines.STRIDE + link["delay"][chosen]
            own["count"], own["key"] = len(chosen), starts.sum() + len(chosen)
            own["starts"][: len(chosen)] = starts
            own["levels"][: len(chosen)] = self.columns["level"][chosen]
            own["scales"][: len(chosen)] = self.columns["scale"][chosen]

            delays = {int(i): int(link["delay"][i]) for i in np.flatnonzero(link["companion"])}
            table = correction.terms(self.columns, self.inputs + channel, delays, self.inputs)
            if channels is not None and (table != self._tables[channel]).any():
                standing = self.filters["next"][channel]
                self.filters[channel] = 0
                self.filters["next"][channel] = standing
            self._tables[channel] = table

    def read_by(self, channel: int) -> list[int]:
        """The columns that a channel reads, counting the inputs first."""
        link = self.links[channel]
        return np.flatnonzero(link["companion"] | link["driver"]).tolist()

    def gain(self, channel: int) -> float:
        """What the correction has lately added to a channel's gain, in dB."""
        before, after = (float(self.filters[name][channel]) for name in ("before", "after"))
        sound = 0 < before < math.inf and 0 < after < math.inf
        return 10 * (math.log10(before) - math.log10(after)) if sound else 0.0

    def restart(self, channel: int) -> None:
        """Forget a channel's past, its scaling and its filter."""
        self.columns[self.inputs + channel] = self.filters[channel] = 0

    def imitate(self, other: "Panel", drivers: Vector) -> None:
        """Start with another's companions and scaling, so that what is learnt here fits there."""
        self.links[:] = other.links
        for name in ("level", "scale", "span"):
            self.columns[name] = other.columns[name]
        self.connect(drivers)

    def widened(self, channels: int) -> "Panel":
        """A copy with more channels, or with none more."""
        panel = Panel(len(self.links) + channels, self.inputs)
        panel.rows = self.rows
        for name in ("columns", "links", "filters", "_tables"):
            old = getattr(self, name)
            getattr(panel, name)[tuple(map(slice, old.shape))] = old
        return panel

    def continuation(self, steps: int) -> Floats:
        """A guess at the inputs: each returns to its mean as fast as it usually does."""
        held = self.columns["lines"][: self.inputs, lines.VALUES][:, self.head + 1 :]
        held = held[:, : max(self.rows, 2)]
        with np.errstate(all="ignore"):
            mean = (held / held.shape[1]).sum(axis=1)
            scaled = (held - mean[:, None]) * self.columns["scale"][: self.inputs, None]
            kept = 1 - np.square(np.diff(scaled)).mean(axis=1) / (
                2 * np.square(scaled).mean(axis=1)
            )
        kept = np.nan_to_num(kept, nan=1.0).clip(0.0, 1.0)
        return np.asarray(mean + (held[:, 0] - mean) * kept ** np.arange(1, steps + 1)[:, None])

    def to_sections(self) -> dict[str, Section]:
        arrays = (np.array([self.rows], "<u8"), self.columns, self.links, self.filters)
        return {"companions": Section(self.VERSION, b"".join(a.tobytes() for a in arrays))}

    def restore(self, sections: Mapping[str, Section]) -> bool:
        """Take up saved state, or return False if there is none of this version."""
        version, data = sections.get("companions", (None, b""))
        if version != self.VERSION:
            return False
        if len(data) != 8 + self.nbytes:
            raise ValueError("the size of its companions does not match its columns")
        self.rows, start = int.from_bytes(data[:8], "little"), 8
        for array in (self.columns, self.links, self.filters):
            array.view(np.uint8).reshape(-1)[:] = np.frombuffer(data, np.uint8, array.nbytes, start)
            start += array.nbytes
        if self.links["delay"].max() >= lines.LAGS or not np.isfinite(self.flat).all():
            raise ValueError("its companions are out of range")
        return True
