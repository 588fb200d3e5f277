"""What the channels of a table know of each other, and the reviews that keep it current."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from phasewatch.kernels.compiling import Vector
from phasewatch.prediction.companions import correction, lines, screening
from phasewatch.prediction.companions.drivers import MOST_DRIVERS
from phasewatch.prediction.companions.lines import PAGE
from phasewatch.sections import Section
from phasewatch.signals.samples import Floats

_FIRST_REVIEW = 32  # rows; the interval then doubles until it is a page
_FIRST_SCREENING = 128
_HELPED = 1.15  # a correction of 0.6 dB shows that the other columns matter


class Panel:
    VERSION = 1

    def __init__(self, channels: int, inputs: int) -> None:
        self.inputs, self.rows = inputs, 0
        self.columns = np.zeros(channels + inputs, lines.COLUMN)
        self.links = np.zeros((channels, channels + inputs), screening.LINK)
        self.filters = np.zeros(channels, correction.FILTER)
        self._tables = np.zeros((channels, correction.TERMS), correction.TERM)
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
                screening.screen(self.links, self.columns, newest, self.rows // PAGE)
            unexplained = screening.unexplained(self.columns, len(self.links), newest)
            varied = (self.columns["scale"] > 0) & (self.rows >= PAGE)
            helped = self.filters["before"] > _HELPED * self.filters["after"]
            screening.choose(self.links, (unexplained | helped)[:, None] & varied)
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
