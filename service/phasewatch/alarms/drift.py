"""Changes of nature across windows.

Verdicts flip by chance, so the detector follows the degree of nonlinearity instead, and asks after
each window whether the windows since the last event split into two runs with clearly different
means. Level, loudness and spectrum do not enter into that degree.
"""

import math
from statistics import fmean
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from phasewatch.alarms.changes import Step, best_step
from phasewatch.nature.results import Figures, Nature, Result
from phasewatch.signals.names import ONLY_CHANNEL

Kind = Literal["became_nonlinear", "became_linear", "more_nonlinear", "less_nonlinear"]
Index = Annotated[int, Field(ge=0, lt=2**63)]
Fraction = Annotated[float, Field(ge=0, le=1)]

THRESHOLD = 4.2  # standard errors
THRESHOLD_WITH_VERDICTS = 3.3  # when the verdicts of two or more windows have turned as well
LEAST_NONLINEARITY_STEP = 0.1
LEAST_PEAKEDNESS_STEP = 0.2
MEMORY = 32  # windows
ANCHOR = 12  # the oldest of them are never forgotten, so that a slow change adds up


class Reading(Figures):
    """One analysed window of a longer signal."""

    start: Index = Field(description="The window's first sample")
    index: Index = Field(description="Samples seen at its end")
    channel: str = Field(ONLY_CHANNEL, description="The channel that it was cut from")
    start_time: AwareDatetime | None = Field(None, description="The time of its first sample")
    time: AwareDatetime | None = Field(None, description="The time of its last")

    @classmethod
    def of(cls, nature: Nature, start: int) -> Self:
        """Place an analysis in its signal."""
        figures = {name: getattr(nature, name) for name in Figures.model_fields}
        return cls(start=start, index=start + nature.samples, **figures)


class Drift(Result):
    """Whether the signal's nature has changed, as of one window."""

    changed: bool
    kind: Kind | None = None
    index: int = Field(description="Samples seen when this was decided")
    onset: int | None = Field(None, description="The sample at which the change probably began")
    before: float | None = Field(None, description="Mean nonlinearity before the onset")
    after: float | None = Field(None, description="Mean nonlinearity since")
    summary: str = Field(description="What happened, in one sentence")
    channel: str = Field(ONLY_CHANNEL, description="The channel that changed")
    time: AwareDatetime | None = Field(None, description="`index` on the signal's clock")
    onset_time: AwareDatetime | None = Field(None, description="`onset` on the signal's clock")

    def __str__(self) -> str:
        return self.summary


class _Mark(NamedTuple):
    """What the detector keeps of a window."""

    start: Index
    end: Index
    nonlinear: bool
    nonlinearity: Fraction
    chance: Fraction
    wander: Fraction  # how much of its degree a steady signal loses or gains between windows
    peakedness: Fraction


class DriftDetector(BaseModel):
    """Watches the readings of one signal, in order. The model is its whole state."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    marks: list[_Mark] = Field([], max_length=MEMORY, description="Windows since the last event")
    settling_until: Index | None = Field(
        None, description="That event's index, until a window that starts there has been seen"
    )
    rose: bool = Field(False, description="Whether that event was a rise")

    def observe(self, reading: Reading, *, last: bool = False) -> Drift:
        """Take the next window into account. If it is the `last`, do not wait to confirm."""
        if reading.nonlinearity is None:
            return _unchanged(reading, "This window could not be judged, so it was not compared.")
        if self.marks and 2 * reading.start < self.marks[-1].start + self.marks[-1].end:
            return _unchanged(reading)  # mostly the same samples again
        mark = _Mark(
            reading.start,
            reading.index,
            reading.verdict == "nonlinear",
            reading.nonlinearity,
            reading.chance or 0,
            _wander(reading),
            reading.peakedness or 0,
        )
        if len(self.marks) == MEMORY:
            del self.marks[ANCHOR]
        self.marks.append(mark)
        if len(self.marks) == 1:
            return _unchanged(reading, "No earlier window to compare with.")
        event = _find_event(self.marks, last)
        rose = event is not None and event.kind in ("became_nonlinear", "more_nonlinear")
        # The window that raised an event may hold only part of the change. The rest of that
        # change is not a second event.
        if event and (self.settling_until is None or rose != self.rose):
            self.marks, self.settling_until, self.rose = [mark], reading.index, rose
            return event
        if self.settling_until is not None:
            self.marks = [mark]
            if reading.start >= self.settling_until:
                self.settling_until = None
        return _unchanged(reading)


def compare(baseline: Nature, current: Nature) -> Drift:
    """Compare two windows as if `current` followed `baseline` in one signal."""
    reading = Reading.of(current, baseline.samples)
    if baseline.verdict == "inconclusive":
        return _unchanged(reading, f"The baseline could not be judged. {baseline.summary}")
    detector = DriftDetector()
    detector.observe(Reading.of(baseline, 0))
    return detector.observe(reading, last=True)


def _wander(reading: Reading) -> float:
    """A window holds few slow cycles or sharp peaks, so its degree depends on which it caught.

    The form is empirical: about 3% for the Hénon map and 30% for an oversampled Lorenz flow.
    """
    slowness = ((reading.memory or 2) - 1) / math.sqrt(max(1, reading.index - reading.start))
    return min(0.3, math.hypot(slowness, 0.5 * (reading.peakedness or 0)))


def _unchanged(reading: Reading, summary: str = "No change of nature.") -> Drift:
    return Drift(changed=False, index=reading.index, summary=summary)


def _find_event(marks: list[_Mark], last: bool) -> Drift | None:
    start, end, _, nonlinearity, chance, wander, peakedness = np.array(marks, np.float64).T
    weights = np.clip(np.diff(end, prepend=-np.inf) / np.maximum(end - start, 1), 0.5, 1)
    noise = np.hypot(np.maximum(chance, 0.02) * (1 + wander), wander * nonlinearity.mean())
    step = best_step(nonlinearity, noise, weights, LEAST_NONLINEARITY_STEP)
    if kind := _kind(marks, step, last):
        return _event(marks, step, kind, "nonlinearity")
    # A heartbeat that turns into fibrillation can stay as predictable as it was, but loses its
    # peaks. In a linear signal, peaks are only a distortion.
    step = best_step(peakedness, 0.03 + 0.05 * peakedness, weights, LEAST_PEAKEDNESS_STEP)
    earlier, later = marks[: step.position], marks[step.position :]
    if _is_nonlinear(earlier) and (last or (_confirmed(earlier) and _confirmed(later))):
        kind = _kind(marks, step, last)
    return _event(marks, step, kind, "peakedness") if kind else None


def _kind(marks: list[_Mark], step: Step, last: bool) -> Kind | None:
    earlier, later = marks[: step.position], marks[step.position :]
    flipped = abs(fmean(m.nonlinear for m in later) - fmean(m.nonlinear for m in earlier)) >= 0.8
    if step.score < (THRESHOLD_WITH_VERDICTS if flipped and _confirmed(later) else THRESHOLD):
        return None
    if step.after > step.before:
        if not marks[-1].nonlinear:
            return None
        return "more_nonlinear" if _is_nonlinear(earlier) else "became_nonlinear"
    if not _is_nonlinear(earlier):
        return None
    if not _is_nonlinear(later[-1:]) and not _is_nonlinear(later[1:] or later):
        return "became_linear"
    if not later[-1].nonlinear:
        return None  # the next window will tell which kind of fall this is
    # A window that holds the change cannot tell how far the fall will go.
    return "less_nonlinear" if last or _confirmed(later) else None


def _is_nonlinear(run: list[_Mark]) -> bool:
    """Mostly judged so, and by more than the false verdicts of a linear signal reach."""
    degree, chance = fmean(m.nonlinearity for m in run), fmean(m.chance for m in run)
    return fmean(m.nonlinear for m in run) > 0.5 and degree * math.sqrt(len(run)) > 5 * chance


def _confirmed(run: list[_Mark]) -> bool:
    return run[-1].start >= run[0].end


def _event(marks: list[_Mark], step: Step, kind: Kind, figure: str) -> Drift:
    earlier, later = marks[: step.position], marks[step.position :]
    onset = (earlier[-1].start + earlier[-1].end + later[0].start + later[0].end) // 4
    onset = min(max(onset, later[0].start), max(earlier[-1].end, later[0].start))
    what = kind.replace("_", " ").removeprefix("became ")
    return Drift(
        changed=True,
        kind=kind,
        index=marks[-1].end,
        onset=onset,
        before=fmean(mark.nonlinearity for mark in earlier),
        after=fmean(mark.nonlinearity for mark in later),
        summary=f"Became {what} near sample {onset:,}: "
        f"{figure} went from {step.before:.2f} to {step.after:.2f}.",
    )
