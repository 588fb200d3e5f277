"""What a predictor keeps for each channel beside its one-step models, and does with it."""

import sys
from collections.abc import Callable, Mapping

import numpy as np

from phasewatch.forecasting import archive, gaps, seasonal, stream, uncertainty
from phasewatch.forecasting.archive import Archive
from phasewatch.forecasting.combination import Outlook, outlook
from phasewatch.forecasting.periods import SHORTEST, find_periods, is_interrupted, rows_a_second
from phasewatch.forecasting.rows import Step
from phasewatch.forecasting.series import Series
from phasewatch.kernels.compiling import Counts, Floats, Vector
from phasewatch.precompiling import compiled_ahead
from phasewatch.sections import Section

MAX_STEPS = 20_000
VERSION = 2

_SECTION = "forecaster"
_FIRST_REVIEW = 128
_LONGEST_WAIT = 4096  # samples between two searches for cycles; until then, half the channel's age
_LATEST_STEPS = 64
_LEAST_PAST = 8  # samples; with fewer, the standing prediction is repeated
_DIVERSITY = 0.1  # the models err otherwise than the experts, so they always have a small say
_LONGEST_FEEDBACK = 1000
_LONGEST_PERIOD = archive.BLOCK * archive.BLOCKS
_LARGEST = sys.float_info.max
_FARTHEST = 1e300  # in working units, where sums must stay finite
_NO_JUMPS = np.zeros(0, np.int64)


class Forecaster:
    """The same rows give the same state and numbers, however they are cut into calls."""

    def __init__(self, channels: int, coverage: float) -> None:
        self._states, self._coverage = np.zeros(channels, stream.Channel), coverage

    @property
    def nbytes(self) -> int:
        return self._states.nbytes

    def add_channels(self, count: int) -> None:
        self._states = np.concatenate([self._states, np.zeros(count, stream.Channel)])

    def take(self, values: Floats, rows: Floats, skipped: Counts | None) -> None:
        """Turn the models' rows into next, lower, upper and score, in place."""
        jumps, place = _NO_JUMPS if skipped is None else skipped, 0
        while True:
            need, place = stream.run(self._states, self._coverage, values, jumps, rows, place)
            if need == stream.DONE:
                return
            channel, row = divmod(place, len(values))
            state = self._states[channel]
            if need == stream.RESTART:
                self._begin(channel, rows[row, channel, 3])
            elif need == stream.REVIEW:
                _review(state)
            elif _is_sparse(state["archive"]):
                state["bridge"]["fitted"] = 0
                state["bridge"]["due"] = state["archive"]["count"] + _FIRST_REVIEW
            else:
                gaps.fit(state["bridge"], state["archive"], _periods(state), self._coverage)

    def restart(self, channel: int) -> None:
        """Forget a channel's past."""
        self._states[channel] = 0

    def _begin(self, channel: int, unit: float) -> None:
        state = self._states[channel]
        signed, self._states[channel] = state["signed"], 0
        state["unit"], state["signed"], state["review"] = unit, signed, _FIRST_REVIEW
        uncertainty.begin_uncertainty(state["uncertainty"], self._coverage)

    def change_clock(self, seconds: float, step: float | None) -> None:
        """Follow a wall clock that is put forward, or back, before the next row.

        A channel with a day or a week counts its places in local time. The hour that spring leaves
        out is a gap, and the hour that comes twice in autumn is written over.
        """
        for state in self._states:
            if rows := round(seconds * rows_a_second(_periods(state), step)):
                stream.reschedule(state, rows)

    def forecast(
        self,
        steps: int,
        rollout: Callable[[int], Floats],
        step: float | None,
        changes: Floats | None = None,
    ) -> Floats:
        """Values, lower and upper bounds, each as steps by channels.

        `rollout` gives the one-step models' own forecast, and `step` is the clock's. `changes` say
        how far the wall clock will have been put forward by each step.
        """
        if changes is None:
            return self._forecast(steps, rollout, step)
        rates = [rows_a_second(_periods(state), step) for state in self._states]
        places = np.arange(steps)[:, None] + np.rint(np.outer(changes, rates)).astype(np.int64)
        places = places.clip(0)
        places[0] = 0  # the standing prediction
        lines = self._forecast(int(places.max()) + 1, rollout, step)
        return np.take_along_axis(lines, places[None], axis=1)

    def _forecast(self, steps: int, rollout: Callable[[int], Floats], step: float | None) -> Floats:
        if not self._states["archive"]["count"].any():
            raise ValueError("there is nothing to forecast from before the first sample")
        outlooks = [self._outlook(state, steps, step) for state in self._states]
        values, lower, upper, floor, ceiling, trust, leeway = np.stack(outlooks, axis=-1)
        (trusted,) = np.nonzero(((trust > 0) | (leeway > 0))[:_LONGEST_FEEDBACK].any(axis=1))
        units = np.where(self._states["unit"], self._states["unit"], 1.0)
        with np.errstate(over="ignore"):
            if reach := trusted.max(initial=0):
                ours, trust, leeway, floor, ceiling = (
                    line[: reach + 1] for line in (values, trust, leeway, floor, ceiling)
                )
                path = (rollout(reach + 1) * units).clip(-archive.LARGEST, archive.LARGEST)
                lost = np.logical_or.accumulate((path < floor) | (path > ceiling))
                away = np.where(lost, 0.0, path - ours)
                ours += trust * away + (1 - trust) * _DIVERSITY * away.clip(-leeway, leeway)
            result = (
                np.stack([values, np.minimum(lower, values), np.maximum(upper, values)]) / units
            )
        result = result.clip(np.where(self._states["signed"], -_LARGEST, 0.0), _LARGEST)
        result[:, 0] = self._states["row"].T
        result[1:, :, self._states["uncertainty"]["seen"] < uncertainty.WARM_UP] = np.nan
        return np.asarray(result)

    def _outlook(self, state: stream.Channel, steps: int, step: float | None) -> Outlook:
        """In working units."""
        past, gap = state["archive"], int(state["gap"])
        with np.errstate(over="ignore"):
            row = (state["row"] * state["unit"]).clip(-_FARTHEST, _FARTHEST)
        series = None
        if steps > 1 and min(past["count"], archive.REACH // 2) - gap >= _LEAST_PAST:
            series = Series(past, gap, find_periods(past, step, _periods(state)))
        if series is None or np.count_nonzero(~np.isnan(series.samples)) < _LEAST_PAST:
            values = np.full(steps, row[0])
            lower, upper, floor, ceiling = np.full((4, steps), np.nan)
            trust, leeway = np.zeros((2, steps))
        else:
            *scaled, trust, leeway = outlook(series, steps, self._coverage)
            values, lower, upper, floor, ceiling = np.array(scaled) * series.scale + series.level
            leeway = leeway * series.scale
        # Where too few trials have an outcome, as after a long gap, errors add up as a walk's do.
        width = np.ptp(row) / 2 * np.sqrt(1 + np.arange(steps) / (1 + gap))
        untried = np.isnan(lower + upper)
        lower[untried], upper[untried] = (values - width)[untried], (values + width)[untried]
        return Outlook(values, lower, upper, floor, ceiling, trust, leeway)

    def latest(self, count: int) -> Floats:
        """Up to `count` of the last samples, as rows by channels."""
        count = min(count, archive.RECENT, int(self._states["archive"]["count"].max()))
        rows = np.full((count, len(self._states)), np.nan)
        for state, column in zip(self._states, rows.T, strict=True):
            samples = archive.latest(state["archive"], count) + state["archive"]["anchor"]
            with np.errstate(over="ignore"):
                column[count - len(samples) :] = samples / state["unit"]
        return rows

    def to_sections(self) -> dict[str, Section]:
        return {_SECTION: Section(VERSION, self._states.tobytes())}

    def restore(self, sections: Mapping[str, Section]) -> bool:
        """Take up saved state, or return False if there is none of this version.

        Raises ValueError if it is damaged.
        """
        if _SECTION not in sections or sections[_SECTION].version != VERSION:
            return False
        if len(sections[_SECTION].data) != self.nbytes:
            raise ValueError("the size of its forecaster does not match its channels")
        states = np.frombuffer(sections[_SECTION].data, stream.Channel)
        _check(states)
        self._states[:] = states
        return True

    def adopt_uncertainty(self, data: bytes) -> None:
        """Take over the intervals and scores of a predictor saved in format 1."""
        if len(data) != uncertainty.Uncertainty.dtype.itemsize:
            raise ValueError("the size of its intervals is wrong")
        self._states["uncertainty"][0] = np.frombuffer(data, uncertainty.Uncertainty)[0]
        _check(self._states)


@compiled_ahead
def warm_up() -> None:
    """Compile or load what every stream needs: its pass, and the search for cycles."""
    steps = np.arange(800)
    values = (np.sin(steps * np.pi / 12) + np.sin(steps**2) / 10)[:, None]  # a cycle in noise
    rows = np.zeros((len(steps), 1), Step)
    rows["next"], rows["unit"] = values, 1.0
    Forecaster(1, 0.95).take(values.copy(), rows.view(np.float64).reshape(-1, 1, 4), None)


def _review(state: stream.Channel) -> None:
    """Seek the cycles, and settle when to do so next."""
    past, count = state["archive"], int(state["archive"]["count"])
    steps = np.nan_to_num(np.diff(archive.latest(past, _LATEST_STEPS + 1)))
    if not _is_sparse(past):
        kept = _periods(state) if is_interrupted(past) else None
        usual = np.abs(steps).sum() / _LATEST_STEPS
        # With no step: the clock has seen the rest of this call, so it depends on the cuts.
        seasonal.follow(state["seasonal"], find_periods(past, None, kept or None), usual)
    # The last rises and falls bring it up to a quarter sooner. Channels and sessions that start
    # together would otherwise all hold up the same row.
    wait = min(max(count // 2, 1), _LONGEST_WAIT)
    state["review"] = count + wait - wait * int(np.packbits(steps[-8:] > 0).sum()) // 1024


def _is_sparse(past: Archive) -> bool:
    """Whether gaps have left too little to search or fit. Jumps would call for that at each row."""
    held = archive.latest(past, archive.RECENT)
    missing = np.count_nonzero(np.isnan(held))
    return bool(len(held) == archive.RECENT and len(held) - missing < _FIRST_REVIEW)


def _periods(state: stream.Channel) -> list[float]:
    return sorted(period for period in state["seasonal"]["cycles"]["period"].tolist() if period)


def _check(states: Vector) -> None:
    """Raise ValueError unless the kernels, which check no bounds, can safely use the states."""
    past, bridge, errors = states["archive"], states["bridge"], states["uncertainty"]
    counts = [
        past["count"],
        past["count"] - states["gap"],
        states["gap"],
        bridge["steps"],
        errors["seen"],
        errors["ranked"],
    ]
    periods = np.append(states["seasonal"]["cycles"]["period"], bridge["period"])
    reals = [
        states["unit"],
        states["plain"],
        states["row"][:, 0],
        past["anchor"],
        past["residuals"]["exact"],
        *(past[ring]["frames"] for ring in ("values", "residuals", "means")),
        errors["size"],
        errors["cues"],
        errors["larger"],
    ]
    if not (
        0 <= np.min(counts) <= np.max(counts) <= 2**62
        and ((periods == 0) | ((periods >= SHORTEST) & (periods <= _LONGEST_PERIOD))).all()
        and all(np.isfinite(field).all() for field in reals)
        and not np.isinf(past["values"]["exact"]).any()
    ):
        raise ValueError("its forecaster is out of range")
