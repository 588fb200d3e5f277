"""Moments as Unix seconds, and results that can be put on a signal's clock."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from phasewatch.signals.samples import Floats
from phasewatch.signals.zone_names import EARLIEST as EARLIEST
from phasewatch.signals.zone_names import LATEST as LATEST
from phasewatch.signals.zone_names import offset_name, zone_info
from phasewatch.signals.zones import local_seconds, zone_of, zone_with

Model = TypeVar("Model", bound=BaseModel)

_MOMENT: TypeAdapter[datetime] = TypeAdapter(AwareDatetime)
# Each field that holds a date, the field that holds its row, and the offset of a count of rows.
_ROWS = {
    "time": ("index", -1),
    "start_time": ("start", 0),
    "onset_time": ("onset", 0),
    "end_time": ("end", -1),
}


class OutOfOrder(ValueError):
    """A row's time is not after that of the row before."""


def as_times(times: Any) -> Floats:
    """Unix seconds from numbers, NumPy's dates (UTC), or datetimes and ISO 8601 with a zone."""
    given = np.asarray(times)
    if given.ndim != 1:
        raise ValueError("times must be one sequence, with an entry for each row")
    if given.dtype.kind == "M":
        seconds = (given - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif given.dtype.kind in "fiu":
        seconds = np.require(given, np.float64, ["C", "W", "A"])
    else:
        seconds = np.array([_seconds(moment) for moment in times], np.float64)
    if seconds.size and not EARLIEST <= seconds.min() <= seconds.max() <= LATEST:
        row = np.argmin((seconds >= EARLIEST) & (seconds <= LATEST))
        raise ValueError(
            f"time {row} ({seconds[row]:g}) is not a date; give Unix seconds, not milliseconds"
        )
    return np.asarray(seconds)


def zone_carried(given: Any, times: Floats) -> str:
    """The zone of what `as_times` has read as `times`. Numbers and NumPy's dates are in UTC."""
    if np.asarray(given).dtype.kind in "Mfiu" or any(isinstance(t, int | float) for t in given):
        return "UTC"
    moments = [_MOMENT.validate_python(moment) for moment in given]
    if not moments or not (info := moments[-1].tzinfo):
        return "UTC"
    if info.utcoffset(None) is None:
        return zone_of(info, times)
    offsets = [(moment.utcoffset() or timedelta()).total_seconds() for moment in moments]
    return zone_with(times, np.array(offsets))


def refuse_disorder(times: Floats, last: float = -np.inf) -> None:
    """Raise OutOfOrder unless the times rise, from after `last`."""
    rising = np.diff(times, prepend=last) > 0
    if not rising.all():
        row = int(rising.argmin())
        time, before = float(times[row]), float(times[row - 1] if row else last)
        relation = "repeats" if time == before else "is before"
        raise OutOfOrder(f"the time of row {row} ({time}) {relation} the one before it ({before})")


def as_date(seconds: float | None, zone: str | None = None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, zone_info(zone))


def date_text(seconds: float, zone: str | None, fraction: bool = True) -> str:
    """A date as people read it: "2024-10-28 10:20:00+01:00", and with no zone no offset."""
    date = datetime.fromtimestamp(round(seconds, 3 if fraction else 0), zone_info(zone))
    digits = "milliseconds" if date.microsecond else "seconds"
    if zone and zone != "UTC":
        return date.isoformat(" ", digits)
    return date.replace(tzinfo=None).isoformat(" ", digits) + " UTC" * bool(zone)


def iso_dates(times: Floats, zone: str | None, fraction: bool) -> NDArray[np.str_]:
    """ISO 8601 with the zone's offsets, and microseconds if they are wanted or needed."""
    local = local_seconds(times, zone)
    moments = np.rint(local * 1e6).astype("datetime64[us]")
    dates = np.datetime_as_string(moments, "us" if fraction or (times % 1).any() else "s")
    if not zone:
        return dates
    offsets, places = np.unique((local - times).round(), return_inverse=True)
    endings = [
        "Z" if zone == "UTC" else offset_name(one).replace("UTC", "+00:00") for one in offsets
    ]
    return np.strings.add(dates, np.array(endings)[places])


def dated(result: Model, date: Callable[[int], float | None], zone: str | None = None) -> Model:
    """A copy of a reading, event or alarm with its dates filled in. `date` gives a row's time."""
    dates = {
        field: as_date(date(max(0, row + offset)), zone)
        for field, (source, offset) in _ROWS.items()
        if getattr(result, field, False) is None and (row := getattr(result, source)) is not None
    }
    return result.model_copy(update=dates)


def _seconds(moment: Any) -> float:
    try:
        if isinstance(moment, int | float) and not isinstance(moment, bool):
            return float(moment)
        return _MOMENT.validate_python(moment).timestamp()
    except (ValidationError, OverflowError):
        raise ValueError(
            f"the time {str(moment)[:40]!r} is neither Unix seconds nor ISO 8601 with a zone"
        ) from None
