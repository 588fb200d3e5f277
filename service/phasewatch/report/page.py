"""The report: one HTML file with no script, which loads nothing and prints whole."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from phasewatch.report import drawing
from phasewatch.report.findings import Findings, by_channel

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["words"] = lambda term: term.replace("_", " ").capitalize()
_TEMPLATES.filters["count"] = "{:,}".format


def html_report(recordings: Sequence[Findings]) -> str:
    """The report on one recording, or on several with a table of them first."""
    return _TEMPLATES.get_template("report.html").render(
        recordings=recordings, draw=drawing, by_channel=by_channel, version=version("phasewatch")
    )
