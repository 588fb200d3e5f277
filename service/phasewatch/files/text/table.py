"""Reading the signal of a delimited or aligned text file."""

import io
import re
from dataclasses import replace
from itertools import islice, zip_longest

import webencodings

from phasewatch.files.channels import Channel, Role, choose
from phasewatch.files.errors import UnreadableFile, check_size
from phasewatch.files.options import FileOptions
from phasewatch.files.signal import Signal
from phasewatch.files.text.cells import Kind, kind_of, roughly
from phasewatch.files.text.clock import with_roles
from phasewatch.files.text.column import read_column
from phasewatch.files.text.commas import commas_separate, refuse_split_numbers
from phasewatch.files.text.fields import (
    SPACES,
    filled_width,
    find_separator,
    has_content,
    join_quoted_lines,
    lines_of,
    sample,
    split,
    unwrapped,
)
from phasewatch.files.text.heading import Heading, read_heading
from phasewatch.files.text.layout import MAX_HEADING, Layout, find_layout, find_shape
from phasewatch.files.text.top import check_last_heading

ALL = "all"
ROLES = {Kind.NUMBER: Role.SIGNAL, Kind.QUANTITY: Role.SIGNAL, Kind.STAMP: Role.CLOCK}


def read_text(data: bytes, options: FileOptions, limit: int) -> Signal:
    text: str = webencodings.decode(data, "utf-8", errors="replace")[0]
    if len(re.findall(r"[\0-\x08\x0e-\x19]", text[:2000].rstrip("\0"))) > len(text[:2000]) / 20:
        raise UnreadableFile(
            "The file is not WAV, FLAC, EDF, MAT or NPY, nor text in UTF-8. "
            "If it is a table, save it as CSV in UTF-8."
        )
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    line_count = text.count("\n")
    check_size(line_count - MAX_HEADING, limit)
    if options.skip:
        text = text[next(islice(lines_of(text), options.skip, None), (len(text), ""))[0] :]
    if not (lines := _deep_sample(text)):
        raise UnreadableFile("The file holds no samples.")
    if (bare := unwrapped(text, lines)) is not text:
        text, lines = bare, _deep_sample(bare)
    separator = find_separator(lines)
    if separator == "," and not commas_separate(text, lines, options.decimal):
        separator = SPACES
    text = join_quoted_lines(text, separator)

    if line_count < 1000 and (rows := _lying_rows(text, separator, limit)):
        lines = ["\t".join(cells) or '""' for cells in zip_longest(*rows, fillvalue="")]
        return _rearranged(lines, options, "each row as a column")
    return _read_table(text, separator, options)


def _deep_sample(text: str) -> list[str]:
    """Lines from the last two thirds of the text, which are clear of its heading."""
    lines = sample(text)
    return lines[len(lines) // 3 :]


def _lying_rows(text: str, separator: str, limit: int) -> list[list[str]]:
    """The long rows of a file in which time runs from left to right; none for any other file."""
    lines = list(filter(has_content, text.split("\n")))
    if not lines:  # one quoted comment held them all
        raise UnreadableFile("The file holds no samples.")
    check_size(0 if separator == SPACES else lines[-1].count(separator), limit)
    width = filled_width(split(lines[-1], separator))
    if width <= (1 if len(lines) == 1 else max(32, 2 * len(lines))):
        return []
    check_size(width * len(lines), limit)
    rows = [row for line in lines if len(row := split(line, separator)) > width / 2]
    named = any(
        sum(kind_of(cell) is Kind.TEXT for cell in row[1:9]) > len(row[1:9]) / 2 for row in rows
    )
    return [] if named else rows


def _rearranged(lines: list[str], options: FileOptions, how: str) -> Signal:
    try:
        signal = _read_table("\n".join(lines), "\t", options.model_copy(update={"skip": 0}))
    except UnreadableFile as error:
        raise UnreadableFile(f"Reading {how}: {error}", error.columns) from None
    return replace(signal, notes=[f"Read {how}.", *signal.notes])


def _read_table(text: str, separator: str, options: FileOptions) -> Signal:
    marker = options.missing if isinstance(options.missing, str) else None
    shape = find_shape(_deep_sample(text), separator, marker)
    layout = find_layout(text, shape, options.skip or 0)
    heading = read_heading(layout)
    rows = [split(line, separator) for line in sample(layout.body)]
    doubts = check_last_heading(layout, heading, rows) if options.skip is None else []
    if not heading.names:
        refuse_split_numbers(layout)
    channels = _channels(layout, heading, rows)

    # With no names and no clock, nothing tells five channels from five samples a line.
    may_wrap = len(channels) > 1 and all(c.role is Role.SIGNAL and not c.name for c in channels)
    if may_wrap and (options.column or "").strip().lower() == ALL:
        lines = filter(has_content, layout.body.split("\n"))
        cells = [
            cell or '""' for line in lines for cell in split(line.rstrip(separator), separator)
        ]
        unchosen = options.model_copy(update={"column": None})
        signal = _rearranged(cells, unchosen, "all values as one signal")
        return replace(signal, column=ALL, columns=[*choose(channels, "1").labels, ALL])
    try:
        choice = choose(channels, options.column)
    except UnreadableFile as error:
        if not may_wrap:
            raise
        raise UnreadableFile(
            f"{error} The columns have no names, so this may also be one signal written "
            f"{len(channels)} values to a line: for that, choose '{ALL}'.",
            [*error.columns, ALL],
        ) from None
    choice.notes.extend(doubts)
    signal = read_column(layout, heading, channels, choice, rows, options)
    return replace(signal, columns=[*signal.columns, ALL]) if may_wrap else signal


def _channels(layout: Layout, heading: Heading, rows: list[list[str]]) -> list[Channel]:
    channels, samples = [], []
    for position, (kind, name) in enumerate(zip_longest(layout.shape.kinds, heading.names)):
        channels.append(Channel(name or "", ROLES.get(kind, Role.OTHER), heading.above(position)))
        samples.append(roughly([row[position] for row in rows if position < len(row)]))
    return with_roles(channels, samples)
