"""What a caller may set for an analysis or a monitor, and the limits on it."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from phasewatch.signals.names import ChannelKind

MIN_WINDOW = 128
MAX_WINDOW = 100_000
MAX_DECIMATION = 64

Step = Literal[
    "dropouts",
    "kind",
    "repeats",
    "stuck",
    "spikes",
    "outliers",
    "swells",
    "changes",
    "rounding",
    "distortion",
    "trend",
    "tones",
    "hum",
    "noise",
]
STEPS: tuple[Step, ...] = get_args(Step)


def _listed(steps: Any) -> Any:
    """Steps may come as one text, as on a command line, and False or "none" is no step at all."""
    if steps is False or steps in ("", "none"):
        return []
    return [step.strip() for step in steps.split(",")] if isinstance(steps, str) else steps


Steps = Annotated[
    tuple[Step, ...],
    Field(max_length=len(STEPS)),
    BeforeValidator(_listed),
    AfterValidator(lambda steps: tuple(step for step in STEPS if step in steps)),
]


class _Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class SurrogateOptions(_Options):
    """How the linear copies of a window are drawn."""

    surrogates: int = Field(
        99, ge=19, le=999, description="Linear copies to compare with; p is at least 1 / (this + 1)"
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of the surrogates")


class CurveOptions(_Options):
    """The settings of the paper's DVV curve."""

    dimension: int = Field(2, ge=1, le=32, description="Samples in a delay vector (m)")
    delay: int = Field(1, ge=1, le=1000, description="Spacing of those samples (τ)")
    span: float = Field(2.0, ge=0.1, le=10, description="Radii cover the mean ± this many σ (n_d)")
    points: int = Field(25, ge=2, le=200, description="Number of radii")
    references: int | None = Field(
        None, ge=2, le=MAX_WINDOW, description="Delay vectors that get a set; unset means all"
    )


class MethodOptions(_Options):
    """What decides the meaning of a window's figures. Those of unlike methods are not compared."""

    method: Literal["calibrated", "textbook"] = Field(
        "calibrated", description="The textbook test calls many linear signals nonlinear"
    )
    dimension: int | None = Field(
        None,
        ge=1,
        le=32,
        description="Samples in a vector; unset tries several (textbook: 2)",
    )
    delay: int | None = Field(
        None, ge=1, le=1000, description="Their spacing; unset tries several (textbook: 1)"
    )
    decimation: int | None = Field(
        None, ge=1, le=MAX_DECIMATION, description="Test the means of this many samples at a time"
    )
    conditioning: Steps | None = Field(
        None,
        description=f"Take exactly these steps, or none; unset chooses among {', '.join(STEPS)}",
    )
    skip: Steps | None = Field(None, description="Steps of conditioning never to take")

    @model_validator(mode="after")
    def _textbook_is_unconditioned(self) -> Self:
        if self.method == "textbook" and self.conditioning:
            raise ValueError("the textbook test takes no conditioning")
        return self

    def allows(self, step: Step) -> bool:
        """Whether this step of conditioning may be taken."""
        pinned = self.conditioning is None or step in self.conditioning
        return self.method != "textbook" and pinned and step not in (self.skip or ())


class AnalysisOptions(MethodOptions, SurrogateOptions):
    """Options of `analyze`. The last three shape the curve, which only the textbook test ranks."""

    kind: ChannelKind | None = Field(None, description="Of the channel; unset recognises it")
    span: float = Field(2.0, ge=0.1, le=10, description="Radii cover the mean ± this many σ (n_d)")
    points: int = Field(25, ge=2, le=200, description="Number of radii")
    references: int | None = Field(
        None, ge=2, le=MAX_WINDOW, description="Vectors with a set; unset is 64 (textbook: 200)"
    )

    def curve(self, dimension: int, delay: int, references: int) -> CurveOptions:
        """The settings of a curve, with these values for the options that are unset."""
        return CurveOptions(
            dimension=self.dimension or dimension,
            delay=self.delay or delay,
            span=self.span,
            points=self.points,
            references=self.references or references,
        )
