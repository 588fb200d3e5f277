"""The `phasewatch` command: picks the subcommand, and turns its failures into exit codes."""

import argparse
import atexit
import gc
import io
import os
import sys
from pkgutil import resolve_name
from typing import NamedTuple, NoReturn

from phasewatch.cli.terminal import FAILED, INTERRUPTED, USAGE, Failure, show, tell


class Command(NamedTuple):
    function: str
    """Where in this package it is. It takes a parser to fill, and the words to parse."""
    summary: str


COMMANDS = {
    "serve": Command("serve:serve", "Run the service and its dashboard."),
    "token": Command("serve:token", "Print the token that the service's callers need."),
    "backup": Command("serve:backup", "Copy the service's store, also while it runs."),
    "notify": Command("serve:notify", "Try the targets that alarms are sent to."),
    "predict": Command("commands:predict", "Predict each next sample, as CSV."),
    "analyze": Command("commands:analyze", "Say whether signals are linear or nonlinear."),
    "scan": Command("commands:scan", "Find the alarms and changes of nature in long recordings."),
    "stream": Command("commands:stream", "Send a file to a session, at once or in real time."),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Failure(f"{message}. See `{self.prog} --help`.", USAGE)


def main() -> None:
    # Our own threads fill the cores, and OpenBLAS's would spin while they wait for one.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The libraries make objects that last, so searching them for garbage only delays start and end.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        run(sys.argv[1:])
    except Failure as failure:
        if str(failure):
            tell(f"Error: {failure}")
        sys.exit(failure.status)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except OSError as error:
        # Python would try to flush standard output again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # `| head` has all that it wanted
            tell(f"Error: {error}")
            sys.exit(FAILED)


def run(words: list[str]) -> None:
    listing = "\n".join(f"  {name:9}{command.summary}" for name, command in COMMANDS.items())
    parser = Parser(
        prog="phasewatch",
        usage="%(prog)s COMMAND [options]",
        description="Predict a signal, and find where it turns between linear and nonlinear.\n\n"
        f"commands:\n{listing}",
        epilog="`phasewatch COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "command", nargs="?", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    given = parser.parse_args(words[:1])
    if given.version:
        from importlib.metadata import version

        show(f"phasewatch {version('phasewatch')}")
    elif given.command:
        function, summary = COMMANDS[given.command]
        own = Parser(f"phasewatch {given.command}", description=summary, allow_abbrev=False)
        resolve_name(f"phasewatch.cli.{function}")(own, words[1:])
    else:
        parser.print_help(sys.stderr)
        sys.exit(USAGE)
