"""Lengths given as a count of rows or as a duration, such as "10s", "1h30m" or "6mo"."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, Field

_YEAR = 365.2425 * 86_400
_UNITS = {"us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "mo": _YEAR / 12, "m": 60, "h": 3600}
_UNITS |= {"d": 86_400, "w": 604_800, "q": _YEAR / 4, "y": _YEAR}
_PART = rf"(\d{{1,12}}(?:\.\d{{1,12}})?) ?({'|'.join(_UNITS)}) ?"
# Each unit, its seconds, and the shortest duration that is said in it.
_SPOKEN = (
    ("year", _YEAR, 730 * 86_400),
    ("month", _YEAR / 12, 59 * 86_400),
    ("day", 86_400, 172_800),
    ("hour", 3600, 7200),
    ("minute", 60, 120),
    ("second", 1, 1),
    ("millisecond", 1e-3, 0),
)


def seconds(duration: str) -> float:
    """Raises ValueError unless the text is a positive duration."""
    sound = re.fullmatch(f"(?:{_PART}){{1,4}}", duration, re.ASCII)
    parts = re.findall(_PART, duration) if sound else []
    if total := sum(float(number) * _UNITS[unit] for number, unit in parts):
        return total
    raise ValueError(f'{duration[:40]!r} is not a duration such as "500ms", "10s", "1h30m" or "2d"')


def as_text(length: Any) -> Any:
    """A timedelta of Python, pandas or NumPy as a duration's text, and anything else as it is."""
    if type(length).__name__ == "timedelta64":  # options import this without NumPy
        length = length.astype("timedelta64[us]").item()
    if not isinstance(length, timedelta):
        return length
    return f"{length.total_seconds():f}".rstrip("0").rstrip(".") + "s"


def rows(length: int | str, step: float | None) -> int:
    """A count as it is, or a duration in rows that are `step` seconds apart."""
    if not isinstance(length, str):
        return length
    duration = seconds(length)
    if step is None:
        raise ValueError(f"the duration {length!r} needs a rate, or rows with times")
    return max(1, round(duration / step))


def spoken_unit(duration: float) -> tuple[float, str]:
    """The seconds and the name of the unit in which people say a duration."""
    unit, size, _ = next((entry for entry in _SPOKEN if duration >= entry[2]), _SPOKEN[-1])
    return size, unit


def spoken(duration: float) -> str:
    """Seconds as people say them: "12 minutes"."""
    size, unit = spoken_unit(duration)
    count = float(f"{duration / size:.2g}") if duration < 10 * size else round(duration / size)
    return f"{count:,g} {unit}{'s' * (count != 1)}"


def _checked(duration: Any) -> Any:
    seconds(duration)
    return duration


Duration = Annotated[str, Field(examples=["10s"]), AfterValidator(_checked)]
