"""What a predictor answers to a run of samples."""

from typing import TYPE_CHECKING

from phasewatch.signals.samples import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Predictions:
    """One row for each sample taken: next, lower, upper and score."""

    __slots__ = ("rows", "values")

    def __init__(self, values: Floats, rows: Floats) -> None:
        self.values = values
        self.rows = rows

    @property
    def next(self) -> Floats:
        """`next[i]` predicts the sample after `values[i]`."""
        return self.rows[..., 0]

    @property
    def lower(self) -> Floats:
        """The lower bound of each prediction's interval; NaN during warm-up."""
        return self.rows[..., 1]

    @property
    def upper(self) -> Floats:
        """The upper bound of each prediction's interval; NaN during warm-up."""
        return self.rows[..., 2]

    @property
    def score(self) -> Floats:
        """How surprising `values[i]` was: about one sample in 10**s scores s or more."""
        return self.rows[..., 3]

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        if not len(self):
            return "Predictions(0 samples)"
        following, lower, upper, score = self.rows[-1].flat[:4]
        return (
            f"Predictions({len(self):,} samples; last row: next={following:.6g}, "
            f"lower={lower:.6g}, upper={upper:.6g}, score={score:.2f})"
        )

    def plot(self) -> "Figure":
        """Draw the signal, its predictions and their intervals above the surprise score.

        A long run is drawn in outline, beside a close-up of its end.
        """
        from phasewatch.plots.predictions import draw

        return draw(self.values, self.rows)
