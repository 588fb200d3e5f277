"""Reading delimited or aligned text: whatever has no other format."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, zip_longest

import polars as pl

from phasewatch.files.channels import Channel, Role
from phasewatch.files.errors import UnreadableFile, check_size
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.source import File, decoded
from phasewatch.files.text.body import Body
from phasewatch.files.text.cells import (
    BLOCKS,
    COMMENT,
    PADDING,
    SPACES,
    SPARE_CELLS,
    Kind,
    filled_width,
    find_separator,
    has_content,
    join_quoted_lines,
    kind_of,
    lines_of,
    may_be_thousands,
    read_csv,
    sample,
    split,
    spread,
    unwrapped,
)
from phasewatch.files.text.heading import stated_start
from phasewatch.files.text.layout import (
    MAX_HEADING,
    commas_separate,
    find_layout,
    find_shape,
    longest_section,
    refuse_split_numbers,
)
from phasewatch.files.timing import Timing

ALL = "all"
DOCUMENT = re.compile(r'(?i)\s*(%PDF|%!PS|<[?!]|<svg|<html|\{\\rtf|\[?\s*\{\s*"|\[\s*[-.\de]+,)')
RUN_BYTES = 2**15
LONG = 2 * BLOCKS * RUN_BYTES


def read_delimited(file: File, request: Request) -> Iterator[Block]:
    yield read_text(file, request)


def read_empatica(file: File, request: Request) -> Iterator[Block]:
    lines = file.head.splitlines()
    lines = lines[: [place for place, line in enumerate(lines) if line][2]]
    start, rate = (float(line.split(b",")[0]) for line in lines if line)
    rows = {"skip": max(len(lines), request.skip or 0), "decimal": "point"}
    block = read_text(file, request.model_copy(update=rows))
    note = "Lines 1 and 2 give the start and the rate, as Empatica writes them."
    yield replace(block, timing=Timing(rate, start, dated=True, zone="UTC", notes=[note]))


def read_text(file: File, request: Request, separator: str | None = None) -> Block:
    top = decoded(file.head)
    controls = len(re.findall(r"[\0-\x08\x0e-\x19]", top.rstrip("\0")))
    if controls > len(top) / 20 or DOCUMENT.match(top):
        raise UnreadableFile(
            "The file is no recording in a known format, nor text with a table. "
            "If it holds a table, save that as CSV in UTF-8."
        )
    if file.size > LONG and (block := _read_long(file, request, separator)):
        return block
    text = decoded(file.read())
    line_count = text.count("\n")
    check_size(line_count - MAX_HEADING, request.limit)
    text, separator = _prepared(text, request, separator)
    if line_count < 1000 and (rows := _lying_rows(text, separator, request.limit)):
        lines = ["\t".join(cells) or '""' for cells in zip_longest(*rows, fillvalue="")]
        return _rearranged(lines, request, "each row as a column")
    return _read_body(_find_body(text, separator, request))


def _read_long(file: File, request: Request, separator: str | None) -> Block | None:
    """The quick way, in which the layout is found in an excerpt. None sends it the long way."""
    runs = _excerpt(file)
    if any(b"\r" in run or b"\0" in run or run.count(b"\n") < 2 for run in runs):
        return None
    excerpt = decoded(b"".join(runs))
    try:
        text, separator = _prepared(excerpt, request, separator)
        body = _find_body(text, separator, request)
    except UnreadableFile:  # its line numbers are not the file's
        return None
    layout = body.layout
    plain = excerpt.endswith(text) and not layout.notes and request.decimal != "comma"
    if not plain or layout.first_line > runs[0].count(b"\n") or _wants_all(request):
        return None
    table = _read_clean(file, body)
    return None if table is None else _read_body(body, table)


def _prepared(text: str, request: Request, separator: str | None) -> tuple[str, str]:
    """The text with one row a line and nothing round the rows, and its separator."""
    if request.skip:
        text = text[next(islice(lines_of(text), request.skip, None), (len(text), ""))[0] :]
    text = longest_section(text)
    if not (lines := _deep_sample(text)):
        raise UnreadableFile("The file holds no samples.")
    if (bare := unwrapped(text, lines)) is not text:
        text, lines, separator = bare, _deep_sample(bare), None
    separator = separator if separator and separator in text else find_separator(lines)
    if separator == "," and not commas_separate(text, lines, request.decimal):
        separator = SPACES
    return join_quoted_lines(text, separator), separator


def _deep_sample(text: str) -> list[str]:
    """Lines from the last two thirds of the text, which are clear of its heading."""
    lines = sample(text)
    return lines[len(lines) // 3 :]


def _lying_rows(text: str, separator: str, limit: int) -> list[list[str]]:
    """The long rows of a file in which time runs from left to right; none for any other file."""
    lines = list(filter(has_content, text.split("\n")))
    if not lines:  # one quoted comment held them all
        raise UnreadableFile("The file holds no samples.")
    fields = r"\S+" if separator == SPACES else f"[{separator}]"  # counted before they are split
    check_size(max(pl.Series(lines).str.count_matches(fields)), limit)
    width = filled_width(split(lines[-1], separator, None))
    if width <= (1 if len(lines) == 1 else max(32, 2 * len(lines))):
        return []
    check_size(width * len(lines), limit)
    rows = [row for line in lines if len(row := split(line, separator, None)) > width / 2]
    words = ([kind_of(cell) is Kind.TEXT for cell in row[1:9]] for row in rows)
    return [] if any(2 * sum(row) > len(row) for row in words) else rows


def _rearranged(lines: list[str], request: Request, how: str) -> Block:
    try:
        block = _find_body("\n".join(lines), "\t", request.model_copy(update={"skip": 0})).read()
    except UnreadableFile as error:
        raise UnreadableFile(f"Reading {how}: {error}", error.columns) from None
    return replace(block, notes=[f"Read {how}.", *block.notes])


def _find_body(text: str, separator: str, request: Request) -> Body:
    shape = find_shape(_deep_sample(text), separator, request.words)
    body = Body(find_layout(text, shape, request.skip or 0), request)
    if not body.heading.names:
        refuse_split_numbers(body.layout)
    return body


def _wants_all(request: Request) -> bool:
    return [name.strip().lower() for name in request.column] == [ALL]


def _read_body(body: Body, clean: pl.DataFrame | None = None) -> Block:
    """With no names and no clock, nothing tells five channels from five samples a line."""
    if len(body.channels) < 2 or any(c.role is not Role.SIGNAL or c.name for c in body.channels):
        return body.read(clean)
    request, separator = body.request, body.layout.shape.separator
    offered = [*(f"column {number + 1}" for number in range(len(body.channels))), ALL]
    if not request.column and not request.input and not stated_start(body.layout, request):
        raise UnreadableFile(
            f"The file has {len(body.channels)} columns with no names, which may also be one "
            f"signal written {len(body.channels)} values to a line. Set the column option to a "
            f"column's number, to '*' for every column, or to '{ALL}' for that one signal.",
            offered,
        )
    if not _wants_all(request):
        block = body.read(clean)
        return replace(block, choice=replace(block.choice, offered=offered))
    check_size(body.layout.body.count("\n") * len(body.channels), request.limit)
    lines = filter(has_content, body.layout.body.split("\n"))
    cells = [cell or '""' for line in lines for cell in split(line.rstrip(separator), separator)]
    unchosen = request.model_copy(update={"column": []})
    block = _rearranged(cells, unchosen, "all values as one signal")
    return replace(block, choice=replace(block.choice, channels=[Channel(ALL)], offered=offered))


def _excerpt(file: File) -> list[bytes]:
    """Runs of whole lines from all through the file, the first and the last among them."""
    runs = []
    with file.open() as stream:
        for offset in spread(file.size, RUN_BYTES):
            stream.seek(offset)
            run = stream.read(RUN_BYTES)
            run = run.partition(b"\n")[2] if offset else run
            runs.append(run if stream.tell() == file.size else run[: run.rfind(b"\n") + 1])
    return [run.replace(b"\r\n", b"\n") for run in runs]


def _read_clean(file: File, body: Body) -> pl.DataFrame | None:
    """The table with its numbers parsed; None if any line needs a closer look."""
    layout, shape, width = body.layout, body.layout.shape, len(body.channels)
    rows, marks = body.sampled[:: len(body.sampled) // 100 + 1], body.marks
    numeric = [position for position, kind in enumerate(shape.kinds) if kind is Kind.NUMBER]
    cells = (pl.Series([row[i] for row in rows if i < len(row)], dtype=pl.String) for i in numeric)
    if not numeric or "comma" in marks or any(may_be_thousands(some, marks) for some in cells):
        return None
    types = [pl.Float64 if position in numeric else pl.String for position in range(width)]
    rest = {"skip_lines": layout.first_line - 1, "n_rows": (file.size + SPARE_CELLS) // width}
    quote = '"' if '"' in layout.body else None
    try:
        with file.open() as stream:
            table = read_csv(stream, shape.separator, types, quote_char=quote, **rest)
    except pl.exceptions.PolarsError:
        return None
    texts, empty = pl.col(pl.String), pl.nth(numeric).is_null()
    odd = [(pl.any_horizontal if shape.separator == SPACES else pl.all_horizontal)(empty)]
    odd += [texts.str.contains("\n", literal=True)] if quote and width > len(numeric) else []
    odd += [] if 0 in numeric else [pl.nth(0).str.contains("^" + COMMENT.pattern)]
    if table.height == rest["n_rows"] or table.select(pl.any_horizontal(odd).any()).item():
        return None
    # Stripping takes a quarter as long as reading, so it is done only if the sample needs it.
    bare = [line.split(shape.separator) for line in sample(layout.body)] == body.sampled
    return table if bare else table.with_columns(texts.str.strip_chars(PADDING))
