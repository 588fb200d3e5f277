"""A long table with nothing odd in it, which Polars reads straight from the file."""

import polars as pl

from phasewatch.files.source import File
from phasewatch.files.text.cells import COMMENT, PADDING, Kind
from phasewatch.files.text.fields import BLOCKS, SPACES, SPARSEST, spread
from phasewatch.files.text.layout import Layout
from phasewatch.files.text.numbers import marks_in, may_be_thousands

RUN_BYTES = 2**15
LONG = 2 * BLOCKS * RUN_BYTES


def excerpt_of(file: File) -> list[str]:
    """Runs of whole lines from all through the file, the first and the last among them."""
    runs = []
    with file.open() as stream:
        for offset in spread(file.size, RUN_BYTES):
            stream.seek(offset)
            run = stream.read(RUN_BYTES)
            run = run.partition(b"\n")[2] if offset else run
            runs.append(run if stream.tell() == file.size else run[: run.rfind(b"\n") + 1])
    return [run.decode("utf-8-sig", errors="replace").replace("\r\n", "\n") for run in runs]


def read_clean(
    file: File, layout: Layout, rows: list[list[str]], width: int
) -> pl.DataFrame | None:
    """The table with its numbers parsed; None if any line needs a closer look."""
    shape = layout.shape
    numeric = [position for position, kind in enumerate(shape.kinds) if kind is Kind.NUMBER]
    marks = marks_in(cell for row in rows[::8] for cell in row)
    if (
        not numeric
        or "comma" in marks
        or any(
            may_be_thousands(pl.Series([row[i] for row in rows if i < len(row)], dtype=str), marks)
            for i in numeric
        )
    ):
        return None
    most = SPARSEST * file.size // width
    try:
        with file.open() as stream:
            table = pl.read_csv(
                stream,
                has_header=False,
                separator=shape.separator,
                skip_lines=layout.first_line - 1,
                n_rows=most,
                schema={str(i): pl.Float64 if i in numeric else pl.String for i in range(width)},
                quote_char='"' if '"' in layout.body else None,
                missing_columns="insert",
                encoding="utf8-lossy",
            )
    except pl.exceptions.PolarsError:
        return None
    texts, empty = pl.col(pl.String), pl.nth(numeric).is_null()
    odd = [
        (pl.any_horizontal if shape.separator == SPACES else pl.all_horizontal)(empty),
        *([texts.str.contains(r"[\r\n]")] if width > len(numeric) else []),
        *([] if 0 in numeric else [pl.nth(0).str.contains("^" + COMMENT.pattern)]),
    ]
    if table.height == most or table.select(pl.any_horizontal(odd).any()).item():
        return None
    return table.with_columns(texts.str.strip_chars(PADDING))
