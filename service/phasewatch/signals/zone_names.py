"""Time zones as text, so that they can be stored and sent. Options import this without NumPy.

A zone is a name of the IANA database such as "Europe/Berlin", or a fixed offset such as "+05:30".
None counts as UTC.
"""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

# The years 2 to 9998, which every zone can show.
EARLIEST, LATEST = -62_104_060_800.0, 253_370_764_800.0


@lru_cache(256)
def zone_info(zone: str | None) -> tzinfo:
    """Raises ValueError unless the text is a zone."""
    if zone is None or zone.upper() in ("UTC", "Z"):
        return UTC
    if offset := re.fullmatch(r"([-+])([01]\d):?([0-5]\d)?", zone, re.ASCII):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    try:
        return ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f'{zone[:40]!r} is not a time zone such as "Europe/Berlin", "UTC" or "+05:30"'
        ) from None


def zone_name(zone: str) -> str:
    """The one spelling of a zone. Raises ValueError unless the text is one."""
    info = zone_info(zone)
    return zone if isinstance(info, ZoneInfo) else offset_name(offset_at(info, 0))


Zone = Annotated[str, Field(max_length=64, examples=["Europe/Berlin"]), AfterValidator(zone_name)]


def offset_at(info: tzinfo, time: float) -> float:
    offset = datetime.fromtimestamp(min(max(time, EARLIEST), LATEST), info).utcoffset()
    return offset.total_seconds() if offset else 0.0


def offset_name(offset: float) -> str:
    hours, minutes = divmod(round(abs(offset) / 60), 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else "UTC"
