"""The arguments of the commands on files. The work is imported later, so that help is quick."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Annotated, get_args

from pydantic import Field

from phasewatch.cli.flags import add_flags, options_from
from phasewatch.cli.terminal import USAGE, Failure
from phasewatch.files.options import Reading, Request
from phasewatch.refusal import checked
from phasewatch.signals.names import ChannelKind

Speed = Annotated[float, Field(gt=0, allow_inf_nan=False)]
KINDS = get_args(ChannelKind)
READING = "reading the file"
FILE = "a table, recording or archive; - for standard input"


def predict(parser: ArgumentParser, words: list[str]) -> None:
    from phasewatch.prediction.options import MODELS

    _add_file_arguments(parser)
    _add_result_arguments(parser)
    parser.add_argument("--model", choices=MODELS, default="auto", help="the kind of predictor")
    _add_kinds(parser)
    add_flags(parser, "the model", MODELS)
    given = parser.parse_args(words)
    reading = _request(given)
    model = options_from(given, "the model", MODELS[given.model])

    from phasewatch.cli.predict import predict_file

    predict_file(given.file, reading, model, _kinds(given), given.json, given.plot)


def analyze(parser: ArgumentParser, words: list[str]) -> None:
    from phasewatch.nature.options import AnalysisOptions

    _add_file_arguments(parser, several=True)
    _add_result_arguments(parser)
    parser.add_argument("--csv", action="store_true", help="print the table as CSV, in any case")
    parser.add_argument(
        "--part",
        default=":",
        metavar="START:STOP",
        help="only these samples, counted from 0, or the time from the start, as in 10s:1m",
    )
    parser.add_argument("--together", action="store_true", help="test a file's channels as one")
    add_flags(parser, "the test", AnalysisOptions)
    given = parser.parse_intermixed_args(words)
    reading = _request(given)
    options = options_from(given, "the test", AnalysisOptions)
    if given.json and given.csv:
        raise Failure("give --json or --csv, not both", USAGE)

    from phasewatch.cli.analyze import Study, analyze_files

    form = "json" if given.json else "csv" if given.csv else None
    analyze_files(
        given.files, Study(reading, options, given.part, given.together), form, given.plot
    )


def scan(parser: ArgumentParser, words: list[str]) -> None:
    from phasewatch.monitor.options import MonitorOptions

    _add_file_arguments(parser, several=True)
    _add_result_arguments(parser)
    parser.add_argument("--report", type=Path, metavar="OUT.html", help="also save a report")
    parser.add_argument("--drift-only", action="store_true", help="seek no other alarm: faster")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    _add_kinds(parser)
    add_flags(parser, "the monitor", MonitorOptions, omit=["zone"])
    given = parser.parse_intermixed_args(words)
    reading = _request(given)
    options = options_from(given, "the monitor", MonitorOptions)
    if given.drift_only and options.limits:
        raise Failure("give --drift-only or --limits, not both", USAGE)

    from phasewatch.cli.scan import Outputs, scan_files

    outputs = Outputs(not given.drift_only, given.json, given.plot, given.report)
    scan_files(given.files, reading, options, _kinds(given), given.scheduler, outputs)


def stream(parser: ArgumentParser, words: list[str]) -> None:
    parser.epilog = "The token, if the server needs one, is read from PHASEWATCH_TOKEN."
    _add_file_arguments(parser)
    parser.add_argument("--url", default="127.0.0.1:8000", help="the server. Default: %(default)s")
    parser.add_argument("--session", metavar="ID", help="default: the file's name, less its suffix")
    parser.add_argument("--model", metavar="KIND", help="the kind of predictor of a new session")
    parser.add_argument(
        "--realtime", action="store_const", const=1.0, dest="speed", help="keep the file's own pace"
    )
    parser.add_argument("--speed", metavar="TIMES", help="go this much faster than it")
    parser.add_argument("--now", action="store_true", help="move the file's dates to the present")
    given = parser.parse_args(words)
    reading = _request(given)
    try:
        speed = checked(Speed | None, given.speed, "--speed")
    except ValueError as error:
        raise Failure(str(error), USAGE) from None

    from phasewatch.cli.stream import Target, stream_file

    target = Target(given.url, given.session, given.model)
    stream_file(given.file, reading, target, speed, given.now)


def _add_file_arguments(parser: ArgumentParser, several: bool = False) -> None:
    if several:
        parser.usage = "%(prog)s [options] FILE..."
        parser.add_argument("files", nargs="+", metavar="FILE", help=f"a folder, or {FILE}")
    else:
        parser.usage = "%(prog)s [options] FILE"
        parser.add_argument("file", metavar="FILE", help=FILE)
    add_flags(parser, READING, Reading)


def _add_result_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, one line for each result")
    parser.add_argument("--plot", type=Path, metavar="OUT.png", help="also save a plot")


def _add_kinds(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--kind",
        "--kinds",
        action="append",
        default=[],
        dest="kinds",
        metavar="CHANNEL=KIND",
        help=f"in place of the kind that is recognised: {', '.join(KINDS)}. May be repeated",
    )


def _kinds(given: Namespace) -> dict[str, ChannelKind]:
    pairs = [text.rpartition("=") for text in given.kinds]
    if not all(channel and kind in KINDS for channel, _, kind in pairs):
        raise Failure(f"--kind must be CHANNEL=KIND, with one of {', '.join(KINDS)}", USAGE)
    return {channel: kind for channel, _, kind in pairs}


def _request(given: Namespace) -> Request:
    return Request(**options_from(given, READING, Reading).model_dump(), take="asked")
