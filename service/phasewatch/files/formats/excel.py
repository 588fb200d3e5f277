"""Workbooks, through fastexcel. A sheet has titles and totals like an export, and is read so."""

from collections.abc import Iterator

import fastexcel
import polars as pl

from phasewatch.files.errors import UnreadableFile, check_size, pick
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.source import File
from phasewatch.files.text.table import read_text

MINOR = 0.1  # a sheet with less than this share of the fullest one's numbers holds only remarks
NO_DAY = "1899-12-31 "  # the date of a cell that holds only a time


def read(file: File, request: Request) -> Iterator[Block]:
    book = fastexcel.read_excel(file.read())

    def cells(sheet: str, kind: fastexcel.DType) -> pl.DataFrame:
        loaded = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)
        check_size(loaded.height, request.limit)
        return loaded.to_polars()

    names = book.sheet_names
    if not request.sheet and len(names) > 1:
        counts = [sum(column.count() for column in cells(name, "float")) for name in names]
        names = [name for name, n in zip(names, counts, strict=True) if n >= MINOR * max(counts)]
    sheet = pick(names, request.sheet, "sheet")
    columns = list(map(_as_written, cells(sheet, "float"), cells(sheet, "string")))
    if not columns:
        raise UnreadableFile("The sheet holds no samples.")
    empty = '""' if len(columns) == 1 else ""  # or a missing sample would be a blank line
    text = pl.DataFrame(columns).write_csv(include_header=False, separator="\t", null_value=empty)
    yield read_text(File(sheet, text.encode()), request, "\t")


def _as_written(numbers: pl.Series, texts: pl.Series) -> pl.Series:
    """As text, fastexcel rounds a number to nine decimals. As a number, the text 1.310 is 1.31."""
    whole = (numbers == texts.cast(pl.Float64, strict=False)) | numbers.is_null()
    texts = texts.str.strip_prefix(NO_DAY).str.replace_all(r"\s+", " ")
    cells = texts.zip_with(whole.fill_null(False), numbers.cast(pl.String))
    return cells.str.replace(r"^(-?\d+)\.0$", "$1")
