"""Any statistic against any kind of surrogate."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from phasewatch.nature.reporting import VERSION
from phasewatch.nature.results import JsonArray, Result
from phasewatch.nature.surrogates.kinds import KINDS, Source, checked_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Alternative = Literal["two-sided", "greater", "less"]


class SurrogateTest(Result):
    """Where a series' statistic ranks among those of its surrogates."""

    p_value: float
    statistic: float = Field(description="That of the series")
    distribution: JsonArray = Field(description="That of each surrogate")
    alternative: Alternative
    kind: str
    null: str = Field(description="The null hypothesis")
    seed: int
    version: str = Field(description="Of phasewatch")

    def __str__(self) -> str:
        return (
            f"p = {self.p_value:.2g} ({self.alternative}) for the null hypothesis of {self.null}: "
            f"the statistic is {self.statistic:.3g}, and {self.distribution.min():.3g} to "
            f"{self.distribution.max():.3g} in {self.distribution.size:,} {self.kind} surrogates."
        )

    def plot(self) -> "Figure":
        """Draw the statistic against a histogram of the surrogates'."""
        from phasewatch.plots.ranking import plot_ranking

        return plot_ranking(self.statistic, self.distribution, str(self))


def surrogate_test(
    values: Any,
    statistic: Callable[[Any], float],
    kind: str = "iaaft",
    count: int = 99,
    seed: int = 0,
    alternative: Alternative = "two-sided",
) -> SurrogateTest:
    """Rank `statistic(values)` among its values for `surrogates(values, kind, count, seed)`.

    The series counts as one of them and ties count against it, so p is never 0 and is exact where
    the series could be one of its surrogates. `statistic` is called on this thread.
    """
    if alternative not in ("two-sided", "greater", "less"):
        raise ValueError(f"alternative must be two-sided, greater or less, not {alternative!r}")
    source = Source(values, kind)
    found = [float(statistic(source.series.copy()))]
    for batch in source.draw(checked_count(count), seed):
        found += [float(statistic(np.ascontiguousarray(copy))) for copy in batch]
    table = np.array(found)
    if not np.isfinite(table).all():
        raise ValueError(
            f"the statistic must be a finite number, not {table[~np.isfinite(table)][0]}"
        )
    # A statistic that the surrogates keep differs only by rounding, which is no evidence.
    tied = np.isclose(table, table[0], rtol=1e-12, atol=0)
    greater, less = np.mean(tied | (table > table[0])), np.mean(tied | (table < table[0]))
    tails = {"greater": greater, "less": less, "two-sided": min(1, 2 * min(greater, less))}
    return SurrogateTest(
        p_value=tails[alternative],
        statistic=table[0],
        distribution=table[1:],
        alternative=alternative,
        kind=kind,
        null=KINDS[kind].null,
        seed=seed,
        version=VERSION,
    )
