"""Choosing among a file's columns, channels or variables, the same way in every format."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from fnmatch import fnmatchcase

from phasewatch.files.errors import UnreadableFile, listing, printable
from phasewatch.files.options import Request

MAX_CHANNELS = 5000
UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|-*|%|.?[CF]|deg ?[CF]?|[pnuµμmk]?(s|V|A|g|m|N|W|Pa|Hz|bar|m/s.{0,2})"
    r"|(milli|micro)?(sec(ond)?|volt|amp(ere)?)s?|min|mmHg|bpm|rpm|dB|ppm|counts|units?|sequence"
    r"|[hms:.]{5,}|[-\d.e]+ ?[mu]?s(ec)?"
)
# As in `Flow (l/s)`, `Flow[l/s]` and `Temp, °C (S/N 1)`.
_AFTER_NAME = re.compile(r"(?<=.)( \(|\[|, |\()([^\s()\[\],]{1,12})(?:[)\]]?$| \()")


class Role(Enum):
    SIGNAL = auto()
    CLOCK = auto()  # a time or an index
    OTHER = auto()  # text, or nothing


@dataclass(frozen=True)
class Channel:
    name: str = ""
    role: Role = Role.SIGNAL
    aliases: tuple[str, ...] = ()
    unit: str | None = None
    guessed: bool = False
    """Whether it is a clock only for its even steps, as a meter's reading may have too."""


@dataclass(frozen=True)
class Choice:
    positions: list[int]
    """Those of the channels, and then those of the inputs."""
    channels: list[Channel]
    """Each under its label: a name that finds it again."""
    inputs: int
    offered: list[str]
    notes: list[str]


def choose(channels: Sequence[Channel], request: Request) -> Choice:
    """The channels that the user asked for, or else the signals. Never a guess."""
    if len(channels) > MAX_CHANNELS:
        raise UnreadableFile(f"The file holds more than {MAX_CHANNELS:,} signals.")
    labels = _labels(channels)
    signals = [i for i, channel in enumerate(channels) if channel.role is Role.SIGNAL]
    clocks = [i for i, channel in enumerate(channels) if channel.role is Role.CLOCK]

    def refusal(problem: str, among: list[int], option: str = "column") -> UnreadableFile:
        names = [labels[i] for i in among]
        every = ", or to '*' for all" if len(names) > 1 and request.take != "one" else ""
        advice = f" Set the {option} option to one of: {listing(names)}{every}." if names else ""
        return UnreadableFile(f"{problem}.{advice}", names)

    def find(wanted: str, option: str) -> list[int]:
        found = _named(channels, labels, wanted)
        several = not found and request.take != "one"
        found = found or _matching(labels, signals, wanted) or _matching(labels, clocks, wanted)
        if not found:
            raise refusal(
                f"The file has no column '{printable(wanted)}'", signals or clocks, option
            )
        if len(found) > 1 and not several:
            raise refusal(f"'{printable(wanted)}' fits several columns", found, option)
        return found

    inputs = dict.fromkeys(i for wanted in request.input for i in find(wanted, "input"))
    asked = dict.fromkeys(i for wanted in request.column for i in find(wanted, "column"))
    chosen = [i for i in asked or signals if i not in inputs]
    if len(chosen) > 1 and (
        request.take == "one" or not (asked or inputs or request.take == "all")
    ):
        raise refusal(f"The file has {len(signals)} signals", signals)
    if not chosen and inputs:
        raise refusal("The inputs leave no channel", [i for i in signals if i not in inputs])
    if not chosen and clocks:
        raise refusal("The file's only numbers look like a time or an index", clocks)
    if not chosen:
        raise refusal("The file holds no series of real numbers", [])
    notes = [
        f"'{labels[i]}' looks like a time or an index, not a signal." for i in asked if i in clocks
    ]
    if not asked or "*" in request.column:
        notes += [
            f"Took {labels[i]} for a time or an index."
            for i in clocks
            if channels[i].guessed or not channels[i].name
        ]
    chosen += inputs
    named = [replace(channels[i], name=labels[i], unit=_unit(channels[i])) for i in chosen]
    return Choice(chosen, named, len(inputs), [labels[i] for i in signals or clocks], notes)


def _labels(channels: Sequence[Channel]) -> list[str]:
    """Each channel's name, with its position added where the name alone would not find it."""
    names = [printable(channel.name) for channel in channels]
    uses = Counter(names)
    labels = []
    for number, name in enumerate(names, 1):
        if not name:
            name = f"column {number}"
        elif uses[name] > 1 or re.search(r"(^column \d+|\(column \d+\))$", name):
            name = f"{name} (column {number})"
        labels.append(name)
    return labels


def _unit(channel: Channel) -> str | None:
    if channel.unit and channel.unit.strip():
        return printable(channel.unit)
    found = _AFTER_NAME.search(channel.name[:200])
    # `CO(GT)` and `Flow, north` have no unit.
    sure = found and (found[1] in (" (", "[") or UNIT.fullmatch(found[2]))
    return printable(found[2]) if found and sure else None


def _named(channels: Sequence[Channel], labels: list[str], wanted: str) -> list[int]:
    """Positions that `wanted` names, by the strictest reading that fits any."""
    if wanted in labels:
        return [labels.index(wanted)]
    key = _folded(wanted)
    number = re.fullmatch(r"(column )?([0-9]+)", key)
    if number and 1 <= int(number[2]) <= len(channels):
        return [int(number[2]) - 1]
    for spellings in (
        ([c.name] for c in channels),
        (list(c.aliases) for c in channels),
        ([re.sub(r"[(\[][^(\[]*$", "", c.name)] for c in channels),  # without its unit
        (re.split(r"[(\[,]", c.name)[:1] for c in channels),
    ):
        if found := [i for i, names in enumerate(spellings) if key in map(_folded, names)]:
            return found
    return []


def _matching(labels: list[str], among: list[int], wanted: str) -> list[int]:
    pattern = re.sub(r"[\[?]", r"[\g<0>]", _folded(wanted))
    return [i for i in among if "*" in pattern and fnmatchcase(_folded(labels[i]), pattern)]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).strip("'\"")
