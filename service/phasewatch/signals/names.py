"""The names of channels: free text, within limits."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_COLUMNS = 256
MAX_NAME = 512
ONLY_CHANNEL = "value"
"""What the one channel of a signal with no names is called."""

Name = Annotated[
    str, Field(min_length=1, max_length=MAX_NAME, pattern=r"^[^\x00-\x1f\x7f]*$", examples=["flow"])
]
ChannelKind = Literal["analog", "counter", "angle", "state", "bounded", "slow", "on_change"]
"""What a channel's readings are, which `kinds` recognises."""


class Columns(BaseModel):
    """What the rows of a signal hold, and how fast they come."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    channels: tuple[Name, ...] | None = Field(
        None,
        min_length=1,
        max_length=MAX_COLUMNS,
        description="The columns that are predicted and watched; unset means one, with no name.",
    )
    inputs: tuple[Name, ...] = Field(
        (), max_length=MAX_COLUMNS, description="Columns after the channels, which are only read."
    )
    rate: float | None = Field(None, ge=1e-12, le=1e15, description="Rows a second.")

    @property
    def watched(self) -> tuple[str, ...]:
        """The channels' names, also where none were given."""
        return self.channels or (ONLY_CHANNEL,)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of a row's values, in order."""
        return self.watched + self.inputs

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.inputs and not self.channels:
            raise ValueError("inputs need named channels")
        if len(self.columns) > MAX_COLUMNS:
            raise ValueError(f"channels and inputs together may be at most {MAX_COLUMNS}")
        name, uses = Counter(self.columns).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"the name {name!r} is used twice")
        return self


def as_names(given: Iterable[object] | None) -> tuple[str, ...]:
    """Names from one text, or from any collection of them, such as a data frame's columns."""
    if given is None:
        return ()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given)) if several else (str(given),)


def positions(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each of `wanted` stands in `names`."""
    places = {name: place for place, name in enumerate(names)}
    for name in wanted:
        if name not in places:
            raise ValueError(f"there is no column {name!r}, only {', '.join(map(repr, names))}")
    return [places[name] for name in wanted]


def as_cell(text: str) -> str:
    """Text for a CSV cell, which a spreadsheet will not run as a formula."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text
