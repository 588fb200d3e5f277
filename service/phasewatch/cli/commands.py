"""The arguments of the commands on files. The work is imported later, so that help is quick."""

from argparse import ArgumentParser
from pathlib import Path

from phasewatch.cli.flags import add_flags, options_from
from phasewatch.files.options import FileOptions

READING = "reading the file"
FORMATS = "text, WAV, FLAC, EDF, MAT, NPY or NPZ; - for standard input"


def predict(parser: ArgumentParser, words: list[str]) -> None:
    from phasewatch.prediction.options import MODELS

    _add_file_arguments(parser)
    parser.add_argument("--model", choices=MODELS, default="auto", help="the kind of predictor")
    add_flags(parser, "the model", MODELS)
    given = parser.parse_args(words)
    reading = options_from(given, READING, FileOptions)
    model = options_from(given, "the model", MODELS[given.model])

    from phasewatch.cli.predict import predict_file

    predict_file(given.file, reading, model, given.json, given.plot)


def analyze(parser: ArgumentParser, words: list[str]) -> None:
    from phasewatch.nature.options import AnalysisOptions

    _add_file_arguments(parser)
    parser.add_argument(
        "--part", default=":", metavar="START:STOP", help="only these samples, counted from 0"
    )
    add_flags(parser, "the test", AnalysisOptions)
    given = parser.parse_args(words)
    reading = options_from(given, READING, FileOptions)
    options = options_from(given, "the test", AnalysisOptions)

    from phasewatch.cli.analyze import analyze_file

    analyze_file(given.file, given.part, reading, options, given.json, given.plot)


def scan(parser: ArgumentParser, words: list[str]) -> None:
    from phasewatch.nature.options import MonitorOptions

    _add_file_arguments(parser, several=True)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    add_flags(parser, "the windows", MonitorOptions)
    given = parser.parse_intermixed_args(words)
    reading = options_from(given, READING, FileOptions)
    options = options_from(given, "the windows", MonitorOptions)

    from phasewatch.cli.scan import scan_files

    scan_files(given.files, reading, options, given.scheduler, given.json, given.plot)


def _add_file_arguments(parser: ArgumentParser, several: bool = False) -> None:
    if several:
        parser.usage = "%(prog)s [options] FILE..."
        parser.add_argument("files", nargs="+", metavar="FILE", help=f"a folder, or {FORMATS}")
    else:
        parser.usage = "%(prog)s [options] FILE"
        parser.add_argument("file", metavar="FILE", help=FORMATS)
    parser.add_argument("--json", action="store_true", help="print JSON, one line for each file")
    parser.add_argument("--plot", type=Path, metavar="OUT.png", help="also save a plot")
    add_flags(parser, READING, FileOptions)
