"""`phasewatch serve`, and the commands that take its settings: `token`, `backup` and `notify`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from phasewatch.cli.flags import add_flags, options_from
from phasewatch.cli.terminal import Failure, show

if TYPE_CHECKING:
    from phasewatch.api.settings import Settings


def serve(parser: ArgumentParser, words: list[str]) -> None:
    parser.usage = "%(prog)s [options]"
    with _settings(parser, words) as (settings, _):
        from phasewatch.api import server

        server.serve(settings)


def token(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument(
        "--only", choices=("read", "send"), help="one limited to reading, or to sending samples"
    )
    with _settings(parser, words, ["store"]) as (settings, given):
        from phasewatch.api.server import opened_store, server_token
        from phasewatch.api.tokens import tokens

        if not (own := settings.token):
            with opened_store(settings, existing=True) as database:
                own = server_token(settings, database)
        show(tokens(own, settings)[given.only or "all"])


@contextmanager
def _settings(
    parser: ArgumentParser, words: list[str], flags: Collection[str] | None = None
) -> Iterator[tuple["Settings", Namespace]]:
    """The server's settings, of which only `flags` can be given on this command line."""
    from pydantic import create_model

    from phasewatch.api.settings import CannotStart, Settings

    parser.epilog = "Each setting is also a variable: PHASEWATCH_STORE, PHASEWATCH_TOKEN, ..."
    fields: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in Settings.model_fields.items()
        if flags is None or name in flags
    }
    add_flags(parser, "settings", create_model("Flags", **fields))
    given = parser.parse_args(words)
    try:
        yield options_from(given, "settings", Settings), given
    except CannotStart as error:
        raise Failure(str(error)) from None
