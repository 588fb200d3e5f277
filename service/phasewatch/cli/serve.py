"""`phasewatch serve`, and the commands that take its settings: `token`, `backup` and `notify`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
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
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--only", choices=("read", "send"), help="one limited to reading, or to sending samples"
    )
    choice.add_argument("--webhook", action="store_true", help="the secret that signs webhooks")
    with _settings(parser, words, ["store"]) as (settings, given):
        from phasewatch.api.auth import tokens, webhook_secret

        own = _token(settings)
        show(
            webhook_secret(own, settings)
            if given.webhook
            else tokens(own, settings)[given.only or "all"]
        )


def backup(parser: ArgumentParser, words: list[str]) -> None:
    parser.usage = "%(prog)s [options] FILE"
    parser.add_argument("file", type=Path, metavar="FILE", help="the copy, which only you can read")
    with _settings(parser, words, ["store"]) as (settings, given):
        from sqlalchemy.exc import ArgumentError

        from phasewatch.store.database import backup, store_url

        try:
            backup(store_url(settings.store), given.file)
        except (ValueError, ArgumentError) as error:
            raise Failure(str(error)) from None


def notify(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("--test", action="store_true", required=True, help="send a made-up alarm")
    flags = ["webhook", "alertmanager", "notify", "public_url", "store"]
    with _settings(parser, words, flags) as (settings, _):
        import asyncio
        import logging

        from phasewatch.api.server import checked_targets, completed
        from phasewatch.connectors.outputs.target import try_target

        signs = settings.webhook and not settings.webhook_secret
        settings = completed(settings, _token(settings, create=True) if signs else "")
        if not (targets := checked_targets(settings)):
            raise Failure("there is no target; give --webhook, --alertmanager or --notify")
        logging.basicConfig(format="%(message)s")  # Apprise gives its reasons as warnings
        failures = [asyncio.run(try_target(target)) for target in targets]
        for target, failure in zip(targets, failures, strict=True):
            show(f"{target.name}: {f'failed: {failure}' if failure else 'delivered'}")
        if any(failures):
            raise Failure("")


def _token(settings: "Settings", create: bool = False) -> str:
    """A store that exists is not upgraded, since an older server may be using it."""
    from phasewatch.api.server import missing_store, opened_store, server_token

    if settings.token:
        return settings.token
    if (missing := missing_store(settings)) and not create:
        raise Failure(f"there is no store at {missing}; start the server, or give its --store")
    with opened_store(settings) as database:
        if missing:
            database.migrate()
        return server_token(settings, database)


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
