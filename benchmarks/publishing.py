"""Tables of figures: printed, and with PUBLISH=1 also written into the manual.

A page marks the place with `<!-- table: NAME -->` and `<!-- end -->`.
"""

import os
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def publish(name, headings, rows):
    """Print each row as it comes, so `rows` may be a generator that measures."""
    lines = [_line(headings), "|" + "---|" * len(headings)]
    print("", *lines, sep="\n", flush=True)
    for cells in rows:
        lines.append(_line(cells))
        print(lines[-1], flush=True)
    if os.environ.get("PUBLISH"):
        _write(name, "\n".join(lines))


def _line(cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def _write(name, table):
    place = re.compile(rf"(<!-- table: {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    (page,) = (page for page in DOCS.glob("*.md") if place.search(page.read_text()))
    page.write_text(place.sub(lambda found: f"{found[1]}{table}\n{found[2]}", page.read_text()))
