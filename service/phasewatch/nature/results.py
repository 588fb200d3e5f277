"""What an analysis returns. The same models are the library's results and the service's JSON."""

from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from phasewatch.nature.options import AnalysisOptions, Step
from phasewatch.signals.frames import make_frame
from phasewatch.signals.samples import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERSION = version("phasewatch")
INTERVAL = 1.645  # standard errors to each end of a 90% interval
UNVERSIONED = "unversioned"  # the statistic of readings that were stored without its name

Verdict = Literal["linear", "nonlinear", "inconclusive"]
Share = Annotated[float | None, Field(ge=0, le=1)]

# A NumPy array in Python and a list in JSON, where NaN is null.
JsonArray = Annotated[
    Floats,
    PlainValidator(lambda v: np.array(v, np.float64), json_schema_input_type=list[float | None]),
    PlainSerializer(lambda a: np.ma.masked_invalid(a).tolist(), list[float | None]),
]


def verdict_at(p_value: float) -> Verdict:
    """The verdict of a test at the 5% level."""
    return "nonlinear" if p_value <= 0.05 else "linear"


class Result(BaseModel):
    """An immutable result that compares by value, arrays included."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.model_dump() == other.model_dump()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Have notebooks show what `print` shows."""
        printer.text(str(self))


class Curve(Result):
    """A DVV curve: how much the targets of nearby delay vectors vary, against how near they are."""

    distance: JsonArray = Field(description="Radius, in deviations from the mean pairwise distance")
    variance: JsonArray = Field(
        description="Target variance; undefined where no set has 30 members"
    )

    def __str__(self) -> str:
        rows = (f"{d:8.2f}  {v:8.4f}" for d, v in zip(self.distance, self.variance, strict=True))
        return "\n".join(["distance  variance", *rows])

    def to_frame(self, library: str | None = None) -> Any:
        """One row a radius."""
        return make_frame(dict(self), library)

    def plot(self) -> "Figure":
        """Draw the DVV plot."""
        from phasewatch.plots.nature import plot_curve

        return plot_curve(self)


class ComparedCurve(Curve):
    """A window's DVV curve beside its surrogates': the data of the DVV plot and scatter diagram."""

    surrogate_mean: JsonArray = Field(description="Mean target variance of the surrogates")
    surrogate_std: JsonArray = Field(description="Its standard deviation: the error bars")


class Embedding(Result):
    """One way of looking at a window."""

    dimension: int = Field(description="Samples in a delay vector")
    delay: int = Field(description="Spacing of those samples")
    horizon: int = Field(1, description="How far the target lies beyond the newest of them")


class Figures(Result):
    """A verdict and its figures. An inconclusive window has none."""

    verdict: Verdict
    p_value: float | None = Field(None, gt=0, le=1, description="Rank among the surrogates")
    nonlinearity: Share = Field(None, description="From 0 (linear) to 1")
    nonlinearity_lower: Share = Field(None, description="The lower end of its 90% interval")
    nonlinearity_upper: Share = Field(None, description="The upper end of its 90% interval")
    chance: Share = Field(None, description="The surrogates' nonlinearity (RMS): its noise level")
    determinism: Share = Field(None, description="From 0 (noise) to 1 (fully predictable)")
    memory: int | None = Field(
        None, ge=1, le=1000, description="Samples until the autocorrelation halves (2 to 24)"
    )
    peakedness: Share = Field(None, description="From 0 (Gaussian values) to 1 (rare sharp peaks)")
    statistic: str = Field(
        UNVERSIONED,
        max_length=300,
        description="The statistic's version and options; only figures with the same are compared",
    )


class Nature(Figures):
    """The verdict on one window, with its grounds."""

    summary: str = Field(description="The verdict and its grounds in one sentence")
    samples: int = Field(description="Length of the window as given")
    embedding: Embedding | None = Field(
        None, description="The view that showed the structure; the paper's if none did"
    )
    curve: ComparedCurve | None = Field(None, description="The DVV curve in that embedding")
    notes: list[str] = Field(description="What was done to the window, or why it was not judged")
    steps: list[Step] = Field([], description="The steps of conditioning that were taken")
    conditioned: list[JsonArray] = Field([], description="The stretches as tested, longest first")
    version: str = Field(description="Of phasewatch")
    options: AnalysisOptions = Field(description="All options as used, the seed among them")
    methods: str = Field(description="A paragraph that says how this result was reached")

    @property
    def seed(self) -> int:
        """The seed of the surrogates."""
        return self.options.seed

    def to_frame(self, library: str | None = None) -> Any:
        """One row of the figures, with the version and the seed."""
        names = [*Figures.model_fields, "samples", "version", "seed", "summary"]
        return make_frame({name: [getattr(self, name)] for name in names}, library)

    def __str__(self) -> str:
        if self.verdict == "inconclusive":
            return self.summary
        figures = f"nonlinearity {self.nonlinearity:.2f}, determinism {self.determinism:.2f}"
        return "\n".join([self.summary, f"  {figures}", *(f"  - {note}" for note in self.notes)])

    def plot(self) -> "Figure":
        """Draw the DVV plot and the scatter diagram."""
        from phasewatch.plots.nature import plot_nature

        return plot_nature(self.summary, self.curve)
