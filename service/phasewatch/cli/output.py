"""Results for programs: JSON on standard output, and plots in files."""

import csv
import io
import re
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from phasewatch.cli.terminal import USAGE, Failure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")


def show_json(fields: dict[str, Any]) -> None:
    """Print one object on one line, in UTF-8 whatever the locale. NaN becomes null."""
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    sys.stdout.buffer.write(orjson.dumps(fields, option=options))
    sys.stdout.buffer.flush()


def show_csv(rows: Iterable[Iterable[Any]]) -> None:
    """Print rows in UTF-8. Text stays text in a spreadsheet, and on a terminal."""
    from phasewatch.signals.names import as_cell

    text = io.StringIO()
    cells = ([as_cell(plain(c)) if isinstance(c, str) else c for c in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    sys.stdout.buffer.write(text.getvalue().encode())
    sys.stdout.buffer.flush()


def check_folder(flag: str, path: Path | None) -> None:
    """Find out before the work, not after it, that its result cannot be saved."""
    if path and not path.parent.is_dir():
        raise Failure(f"{flag}: there is no folder {path.parent}", USAGE)


def check_plot(path: Path | None) -> None:
    if path is None:
        return
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise Failure(f"--plot: the name must end in one of {', '.join(PLOT_SUFFIXES)}", USAGE)
    check_folder("--plot", path)
    if not find_spec("matplotlib"):
        raise Failure("--plot needs Matplotlib: pip install matplotlib")


def numbered(plot: Path, number: int, count: int, *names: str) -> Path:
    """The picture of one result among `count`: `out-1-pump.png` for `out.png`."""
    words = "-".join(re.sub(r"[^\w.-]+", "_", name)[:40] for name in names)
    return plot.with_stem(f"{plot.stem}-{number:0{len(str(count))}}-{words}")


def save_plot(figure: "Figure", path: Path) -> None:
    try:
        figure.savefig(path, dpi=130)
    except OSError as error:
        raise Failure(f"{path}: {error.strerror}.") from None
