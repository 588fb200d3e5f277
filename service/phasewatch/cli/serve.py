"""`phasewatch serve`."""

from argparse import ArgumentParser

from phasewatch.cli.flags import add_flags, options_from
from phasewatch.cli.terminal import Failure


def serve(parser: ArgumentParser, words: list[str]) -> None:
    from phasewatch.api.settings import CannotStart, Settings

    parser.usage = "%(prog)s [options]"
    parser.epilog = "Each setting is also a variable: PHASEWATCH_PORT, PHASEWATCH_MAX_BODY, ..."
    add_flags(parser, "settings", Settings)
    settings = options_from(parser.parse_args(words), "settings", Settings)

    from phasewatch.api import server

    try:
        server.serve(settings)
    except CannotStart as error:
        raise Failure(str(error)) from None
