"""A long table with nothing odd in it, which Polars reads straight from the file."""

import polars as pl

from phasewatch.files.source import File
from phasewatch.files.text.body import Body
from phasewatch.files.text.cells import COMMENT, PADDING, Kind
from phasewatch.files.text.fields import BLOCKS, SPACES, SPARE_CELLS, read_csv, sample, spread
from phasewatch.files.text.numbers import may_be_thousands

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


def read_clean(file: File, body: Body) -> pl.DataFrame | None:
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
