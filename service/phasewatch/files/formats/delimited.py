"""Delimited or aligned text: whatever has no other format."""

from collections.abc import Iterator

from phasewatch.files.block import Block
from phasewatch.files.options import Request
from phasewatch.files.source import File
from phasewatch.files.text.table import read_text


def read(file: File, request: Request) -> Iterator[Block]:
    yield read_text(file, request)
