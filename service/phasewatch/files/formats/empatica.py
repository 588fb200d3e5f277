"""Empatica's CSV files: a line with the Unix time of the start, a line with the rate, then rows."""

from collections.abc import Iterator
from dataclasses import replace

from phasewatch.files.block import Block
from phasewatch.files.options import Request
from phasewatch.files.source import File
from phasewatch.files.text.table import read_text
from phasewatch.files.timing import Timing


def read(file: File, request: Request) -> Iterator[Block]:
    lines = file.head.splitlines()
    lines = lines[: [place for place, line in enumerate(lines) if line][2]]
    start, rate = (float(line.split(b",")[0]) for line in lines if line)
    rows = {"skip": max(len(lines), request.skip or 0), "decimal": "point"}
    block = read_text(file, request.model_copy(update=rows))
    note = "Lines 1 and 2 give the start and the rate, as Empatica writes them."
    yield replace(block, timing=Timing(rate, start, dated=True, zone="UTC", notes=[note]))
