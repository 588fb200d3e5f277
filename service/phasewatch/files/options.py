"""What a user may say about a file."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from phasewatch.signals.zone_names import Zone

MAX_SAMPLES = 100_000_000


def _listed(given: Any) -> list[Any]:
    """One value stands for a list of one, and a blank for none."""
    values = given if isinstance(given, list | tuple) else [given]
    return [value for value in values if value is not None and str(value).strip()]


Text = Annotated[str, Field(max_length=200, coerce_numbers_to_str=True)]
Texts = Annotated[list[Text], Field(max_length=256), BeforeValidator(_listed)]


class FileOptions(BaseModel):
    """Options of `read_table` and `read_signal`. An ordinary file needs none."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    column: Texts = Field(
        [],
        description="A column, channel or variable to read: its name, in which * stands for any "
        "text, or its number from 1. May be repeated; '*' takes every channel.",
    )
    missing: Texts = Field(
        [],
        description="A number or word that marks a missing sample, such as -200. May be repeated.",
    )
    rate: float | None = Field(
        None, ge=1e-12, le=1e15, description="Samples a second, in place of the file's own clock."
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark of a text file, where its numbers leave that open."
    )
    skip: int | None = Field(
        None,
        ge=0,
        le=1_000_000,
        description="Lines to ignore at the top of a text file; 0 keeps a first row in doubt.",
    )
    dates: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="The order of day, month and year, where the dates leave that open."
    )
    zone: Zone | None = Field(
        None,
        description="The time zone of dates that have none, such as Europe/Berlin or +05:30. "
        "Other dates are shown in it.",
    )
    tag: Text | None = Field(
        None, description="The column that says which series a row belongs to, or none."
    )
    sheet: Text | None = Field(None, description="The sheet to read, in a workbook of several.")
    member: Text | None = Field(None, description="The file to read, in an archive of several.")


class Reading(FileOptions):
    """The options of the commands, which also know of inputs."""

    input: Texts = Field(
        [],
        description="A column that drives the channels, and is not judged itself. May be repeated. "
        "With no column given, the other signals are the channels.",
    )


class Request(Reading):
    """The user's options, and what the caller wants of the reader."""

    limit: int = MAX_SAMPLES
    """The most samples to decode at once."""
    take: Literal["one", "asked", "all"] = "all"
    """Of several signals: just one; those that `column` asks for; or all, unless it asks."""
    blocks: bool = False
    """Whether the rows are used block by block, so that `limit` need not cover them all."""
    apart: bool = False
    """Whether to raise SeveralClocks for series that seldom share a time, and not mix them."""

    @property
    def words(self) -> frozenset[str]:
        """The markers of a missing sample, as cells in lower case."""
        return frozenset(marker.strip(" \"'").lower() for marker in self.missing)
