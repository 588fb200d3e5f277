"""Changes of nature across windows.

Verdicts flip by chance, so the detector follows the degree of nonlinearity instead, and asks after
each window whether the windows since the last event split into two runs with clearly different
means. Level, loudness and spectrum do not enter into that degree. Peakedness is followed in the
same way, since a nonlinear signal can change its waveform and stay as predictable as it was.
"""

import math
from statistics import fmean
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from phasewatch.alarms.alarm import DriftKind
from phasewatch.nature.results import INTERVAL, UNVERSIONED, Figures, Nature, Result
from phasewatch.signals.names import ONLY_CHANNEL
from phasewatch.signals.samples import Floats

STRAY_WINDOW = 0.4  # taken off the later run: single figures have long tails, and means do not
PRIOR_WINDOWS = 4  # what the expected noise is worth beside the noise that was seen

Figure = Literal["nonlinearity", "peakedness"]
Index = Annotated[int, Field(ge=0, lt=2**63)]
Fraction = Annotated[float, Field(ge=0, le=1)]

THRESHOLD = 4.2  # standard errors
THRESHOLD_WITH_VERDICTS = 3.3  # when the verdicts of two or more windows have turned as well
LONE_TURN = 3.3  # of its own standard errors, for one window to end a run of the other verdict
LEAST_NONLINEARITY_STEP = 0.1
LEAST_PEAKEDNESS_STEP = 0.2
LEAST_CHANCE = 0.02  # a long window's surrogates vary less than a real signal does
PEAKEDNESS_NOISE, PEAKEDNESS_WANDER = 0.03, 0.05  # between steady windows: fixed, and as a share
# Against a baseline there is one comparison and not an endless run of them, so less is enough.
BASELINE_TURN = 2.1  # standard errors, between a linear window and a nonlinear one
BASELINE_DEGREE = 4.0  # between two nonlinear ones
# Few false verdicts have both the least p of 99 surrogates and this many times their degree.
SURE, ABOVE_CHANCE = 0.01, 3.4
GLARING = 5.0  # times their degree, whatever the p
MEMORY = 32  # windows
ANCHOR = 12  # the oldest of them are never forgotten, so that a slow change adds up

_FIRST = "No earlier window to compare with."
_UNJUDGED = "This window could not be judged, so it was not compared."
_UNLIKE = "The earlier figures come from other options or another version, so were not compared."


class ChangePoint(NamedTuple):
    """A step from the mean of the figures before `position` to that of the rest."""

    position: int
    before: float
    after: float
    score: float  # in standard errors


def best_step(
    figures: Floats, noise: Floats, weights: Floats, alike: Floats, least: float
) -> ChangePoint:
    """The two-sample t statistic at its best split, among steps of at least `least`.

    `noise` is each figure's expected deviation, and `weights` the share of its window that the one
    before did not cover. A signal that proves more restless than expected needs a larger step.
    Untested windows that were `alike` to a figure vouch for the earlier run, but never for a step.
    """
    sums = np.cumsum([np.ones_like(figures), weights, figures, figures**2, noise**2], axis=1)
    sides = np.array([sums[:, :-1], sums[:, -1:] - sums[:, :-1]])
    count, windows, total, squares, expected = sides.transpose(1, 0, 2)
    windows[1] += 1 - weights[1:]  # the first window of a run is new to it throughout
    means, expected = total / count, expected / count
    seen = (squares - total * means)[0] * windows[0] / count[0]
    variance = (PRIOR_WINDOWS * expected[0] + seen) / (PRIOR_WINDOWS + windows[0] - 1)
    later = np.maximum(variance, expected[1]) / (windows[1] - STRAY_WINDOW)
    error = np.sqrt(variance / (windows[0] + np.cumsum(alike)[:-1]) + later)
    size = np.abs(means[1] - means[0])
    scores = np.where(size >= least, size / error, 0)
    best = int(scores.argmax())
    return ChangePoint(best + 1, float(means[0, best]), float(means[1, best]), float(scores[best]))


class WindowVerdict(Figures):
    """One analysed window of a longer signal."""

    start: Index = Field(description="The window's first sample")
    index: Index = Field(description="Samples seen at its end")
    channel: str = Field(ONLY_CHANNEL, description="The channel that it was cut from")
    decimation: int = Field(1, ge=1, description="Its samples were averaged this many at a time")
    note: str | None = Field(None, description="How its times were put on a grid, if they were")
    tested: Index | None = Field(
        None, description="If it was too like an earlier window to be tested, the index of that one"
    )
    start_time: AwareDatetime | None = Field(None, description="The time of its first sample")
    time: AwareDatetime | None = Field(None, description="The time of its last")

    @classmethod
    def of(cls, nature: Nature, start: int) -> Self:
        """Place an analysis in its signal."""
        figures = {name: getattr(nature, name) for name in Figures.model_fields}
        decimation = nature.options.decimation or 1
        return cls(start=start, index=start + nature.samples, decimation=decimation, **figures)


class Drift(Result):
    """Whether the signal's nature has changed, as of one window."""

    changed: bool
    kind: DriftKind | None = None
    index: int = Field(description="Samples seen when this was decided")
    onset: int | None = Field(None, description="The middle of `onset_range`")
    onset_range: tuple[int, int] | None = Field(
        None, description="The start of the last window before it, and the end of the first after"
    )
    figure: Figure = Field("nonlinearity", description="What changed")
    step: tuple[float, float] | None = Field(None, description="That figure, before and since")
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
    alike: Index = 0  # untested windows that followed it; `start` and `end` are those of the last


def _mark(verdict: WindowVerdict) -> _Mark:
    return _Mark(
        verdict.start,
        verdict.index,
        verdict.verdict == "nonlinear",
        verdict.nonlinearity or 0,
        verdict.chance or 0,
        _wander(verdict),
        verdict.peakedness or 0,
    )


class DriftDetector(BaseModel):
    """Watches the verdicts of one signal, in order. The model is its whole state."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    marks: list[_Mark] = Field([], max_length=MEMORY, description="Windows since the last event")
    settling_until: Index | None = Field(
        None, description="That event's index, until a window that starts there has been seen"
    )
    rose: bool = Field(False, description="Whether that event was a rise")
    statistic: str = Field(UNVERSIONED, max_length=300, description="That of the marks' verdicts")

    @property
    def is_settled(self) -> bool:
        """Whether the latest verdict is neither chance nor news: the one before and most agree.

        A signal is linear until shown otherwise, so a first such verdict is enough.
        """
        verdicts = [mark.nonlinear for mark in self.marks]
        if self.settling_until is not None or not verdicts:
            return False
        before, latest = [False, *verdicts][-2:]
        return before == latest and 2 * verdicts.count(latest) > len(verdicts)

    def observe(self, verdict: WindowVerdict, *, last: bool = False) -> Drift:
        """Take the next window into account. The `last` one need not be half new."""
        if verdict.nonlinearity is None:
            return _unchanged(verdict, _UNJUDGED)
        mark = _mark(verdict)
        if verdict.statistic != self.statistic:
            earlier = bool(self.marks)
            self.marks, self.settling_until, self.statistic = [mark], None, verdict.statistic
            return _unchanged(verdict, _UNLIKE if earlier else _FIRST)
        if self.marks and verdict.tested is not None:  # no news, but a change must come after it
            before = self.marks[-1]
            self.marks[-1] = before._replace(start=mark.start, end=mark.end, alike=before.alike + 1)
            return _unchanged(verdict)
        if self.marks:
            before = self.marks[-1]
            if (4 if last else 2) * (mark.start - before.start) < before.end - before.start:
                return _unchanged(verdict)  # mostly the same samples again
        if len(self.marks) == MEMORY:
            del self.marks[ANCHOR]
        self.marks.append(mark)
        if len(self.marks) == 1:
            return _unchanged(verdict, _FIRST)
        event = _find_event(self.marks, _error(verdict))
        rose = event is not None and event.kind in ("became_nonlinear", "more_nonlinear")
        # The window that raised an event may hold only part of the change. The rest of that
        # change is not a second event.
        if event and (self.settling_until is None or rose != self.rose):
            self.marks, self.settling_until, self.rose = [mark], verdict.index, rose
            return event
        if self.settling_until is not None:
            self.marks = [mark]
            if verdict.start >= self.settling_until:
                self.settling_until = None
        return _unchanged(verdict)


def compare(baseline: Nature, current: Nature) -> Drift:
    """Compare two windows, by their own uncertainty, as if `current` followed `baseline`."""
    earlier, later = WindowVerdict.of(baseline, 0), WindowVerdict.of(current, baseline.samples)
    if baseline.verdict == "inconclusive":
        return _unchanged(later, f"The baseline could not be judged. {baseline.summary}")
    return compare_verdicts(earlier, later)


def compare_verdicts(earlier: WindowVerdict, later: WindowVerdict) -> Drift:
    """`compare`, for a baseline that was judged."""
    if later.nonlinearity is None:
        return _unchanged(later, _UNJUDGED)
    if earlier.statistic != later.statistic:
        return _unchanged(later, _UNLIKE)
    marks = [_mark(earlier), _mark(later)]
    low, high = sorted(marks, key=lambda mark: mark.nonlinearity)
    size = high.nonlinearity - low.nonlinearity
    score = size / math.hypot(_error(earlier), _error(later))
    sure = ((earlier if high is marks[0] else later).p_value or 1) <= SURE
    clear = high.nonlinear and high.nonlinearity > (ABOVE_CHANCE if sure else GLARING) * high.chance
    needed = BASELINE_DEGREE if low.nonlinear else BASELINE_TURN
    if clear and size >= LEAST_NONLINEARITY_STEP and score >= needed:
        rise: DriftKind = "more_nonlinear" if low.nonlinear else "became_nonlinear"
        fall: DriftKind = "less_nonlinear" if low.nonlinear else "became_linear"
        step = ChangePoint(1, marks[0].nonlinearity, marks[1].nonlinearity, score)
        return _event(marks, step, rise if high is marks[1] else fall, "nonlinearity")
    step = _best_steps(marks)["peakedness"]
    kind = _kind(marks, step, waiting=False) if _is_nonlinear(marks[:1]) else None
    return _event(marks, step, kind, "peakedness") if kind else _unchanged(later)


def named(kind: str) -> str:
    """What a signal became, in words."""
    return kind.replace("_", " ").removeprefix("became ")


def standard_error(verdict: WindowVerdict, figure: Figure) -> float:
    """That of one of a window's figures."""
    return _error(verdict) if figure == "nonlinearity" else _peak_noise(verdict.peakedness or 0)


def _error(verdict: WindowVerdict) -> float:
    """The standard error of its degree: from its interval, or else what is usual for its like."""
    degree, chance = verdict.nonlinearity or 0, max(verdict.chance or 0, LEAST_CHANCE)
    if verdict.nonlinearity_lower is None or verdict.nonlinearity_upper is None:
        return math.hypot(1.5 * chance, _wander(verdict) * degree)
    reach = max(verdict.nonlinearity_upper - degree, degree - verdict.nonlinearity_lower)
    return max(reach / INTERVAL, chance / 2)


def _peak_noise(peakedness: Any) -> Any:
    return PEAKEDNESS_NOISE + PEAKEDNESS_WANDER * peakedness


def _wander(verdict: WindowVerdict) -> float:
    """A window holds few slow cycles or sharp peaks, so its degree depends on which it caught.

    The form is empirical: about 3% for the Hénon map and 30% for an oversampled Lorenz flow.
    """
    samples = (verdict.index - verdict.start) / verdict.decimation
    slowness = ((verdict.memory or 2) - 1) / math.sqrt(max(1, samples))
    return min(0.3, math.hypot(slowness, 0.5 * (verdict.peakedness or 0)))


def _unchanged(verdict: WindowVerdict, summary: str = "No change of nature.") -> Drift:
    return Drift(changed=False, index=verdict.index, summary=summary)


def _best_steps(marks: list[_Mark]) -> dict[Figure, ChangePoint]:
    """The likeliest step in each figure that is followed."""
    start, end, _, nonlinearity, chance, wander, peakedness, alike = np.array(marks, float).T
    weights = np.clip(np.diff(end, prepend=-np.inf) / np.maximum(end - start, 1), 0.5, 1)
    noise = np.hypot(np.maximum(chance, LEAST_CHANCE) * (1 + wander), wander * nonlinearity.mean())
    return {
        "nonlinearity": best_step(nonlinearity, noise, weights, alike, LEAST_NONLINEARITY_STEP),
        "peakedness": best_step(
            peakedness, _peak_noise(peakedness), weights, alike, LEAST_PEAKEDNESS_STEP
        ),
    }


def _find_event(marks: list[_Mark], error: float) -> Drift | None:
    """`error` is the standard error of the last window's degree."""
    for figure, step in _best_steps(marks).items():
        earlier, later = marks[: step.position], marks[step.position :]
        # In a linear signal peaks are only a distortion, and in one window only an accident.
        lasting = _is_nonlinear(earlier) and _confirmed(earlier) and _confirmed(later)
        kind = _kind(marks, step, waiting=True) if figure == "nonlinearity" or lasting else None
        if kind and (figure == "peakedness" or _is_no_accident(later, step, kind, error)):
            return _event(marks, _best_fit(marks, step, kind, figure), kind, figure)
    return None


def _best_fit(
    marks: list[_Mark], step: ChangePoint, kind: DriftKind, figure: Figure
) -> ChangePoint:
    """The step in the same direction that leaves the least squared error.

    The surest split is often earlier, because a longer run after it has a smaller standard error.
    """
    values = np.array([getattr(mark, figure) for mark in marks])
    earlier = np.arange(1, len(values))
    excess = np.cumsum(values.mean() - values)[:-1] * np.sign(step.after - step.before)
    at = int(np.argmax(excess / np.sqrt(earlier * earlier[::-1]))) + 1
    while kind == "became_nonlinear" and not marks[at].nonlinear:  # the last one is
        at += 1
    return ChangePoint(at, float(values[:at].mean()), float(values[at:].mean()), step.score)


def _is_no_accident(later: list[_Mark], step: ChangePoint, kind: DriftKind, error: float) -> bool:
    """One odd window can carry a short run's mean. It counts alone only if it is sure of itself."""
    if kind == "became_nonlinear" or not later[-1].nonlinear:
        return _confirmed(later) or abs(step.after - step.before) >= LONE_TURN * error
    if kind == "more_nonlinear":
        return True
    fallen = [mark for mark in later if mark.nonlinearity < (step.before + step.after) / 2]
    return later[-1] in fallen and _confirmed(fallen)


def _kind(marks: list[_Mark], step: ChangePoint, waiting: bool) -> DriftKind | None:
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
    return "less_nonlinear" if not waiting or _confirmed(later) else None


def _is_nonlinear(run: list[_Mark]) -> bool:
    """Mostly judged so, and by more than the false verdicts of a linear signal reach."""
    degree, chance = fmean(m.nonlinearity for m in run), fmean(m.chance for m in run)
    return fmean(m.nonlinear for m in run) > 0.5 and degree * math.sqrt(len(run)) > GLARING * chance


def _confirmed(run: list[_Mark]) -> bool:
    return run[-1].start >= run[0].end


def _event(marks: list[_Mark], step: ChangePoint, kind: DriftKind, figure: Figure) -> Drift:
    earlier, later = marks[: step.position], marks[step.position :]
    first, last = earlier[-1].start, later[0].end
    return Drift(
        changed=True,
        kind=kind,
        index=marks[-1].end,
        onset=(first + last) // 2,
        onset_range=(first, last),
        figure=figure,
        step=(step.before, step.after),
        before=fmean(mark.nonlinearity for mark in earlier),
        after=fmean(mark.nonlinearity for mark in later),
        summary=f"Became {named(kind)} between samples {first:,} and {last:,}: "
        f"{figure} went from {step.before:.2f} to {step.after:.2f}.",
    )
