"""Starts the service: prepares the store and the token, listens, and runs the workers."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

import uvicorn
from alembic.util import CommandError
from pydantic import AnyHttpUrl
from sqlalchemy.exc import ArgumentError, SQLAlchemyError
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from phasewatch.api.auth import Policy, can_tell_accounts, tokens, webhook_secret
from phasewatch.api.settings import CannotStart, Settings
from phasewatch.api.transport.connections import BoundedHttp, BoundedSocket
from phasewatch.api.transport.logs import log_config
from phasewatch.connectors.inputs.registry import sources
from phasewatch.connectors.options import BadSetting, is_loopback
from phasewatch.connectors.outputs.courier import targets
from phasewatch.connectors.outputs.target import Target
from phasewatch.refusal import Refusal
from phasewatch.sessions.profiles import Profiles
from phasewatch.store import replicas
from phasewatch.store.database import Database, store_url

if TYPE_CHECKING:
    from fastapi import FastAPI

logger = logging.getLogger(__name__)

# A client's ping waits behind its own unread frames. This keeps that wait short.
RECEIVE_BUFFER = 64 * 1024
# A connection may hold a body in a file. The rest are for the store, the libraries and refusals.
FILES_A_CONNECTION, OTHER_FILES = 2, 256
YOUNG_OBJECTS = 50_000
FAILED = "a worker could not start; the log has the cause"


def serve(settings: Settings) -> None:
    """Serve until SIGTERM, SIGHUP or Ctrl-C."""
    profiles = _profiles(settings)
    settings = _within_open_files(settings)
    with _listen(settings) as listener:
        address, port = listener.getsockname()[:2]
        with opened_store(settings) as database:
            database.migrate()
            token = server_token(settings, database)
        local = is_loopback(address) and not settings.token
        by_account = local and can_tell_accounts(address)
        policy = Policy(tokens(token, settings), settings.allowed_origins, local, by_account)
        settings = completed(settings.model_copy(update={"port": port}), token)
        checked_targets(settings)
        _tell(f"phasewatch is at {_url(address, port)}")
        if not (local or settings.token):
            shown = f": {token}" if sys.stderr.isatty() else ", which `phasewatch token` prints."
            _tell(f"Callers need the token{shown}")
        config = uvicorn.Config(
            partial(_create_worker, settings, policy, profiles),
            factory=True,
            workers=settings.workers,
            log_config=log_config(settings.log_level),
            access_log=False,
            server_header=False,
            proxy_headers=not local,  # they would hide which socket calls
            http=cast(Any, partial(BoundedHttp, settings.patience)),
            ws=BoundedSocket,
            ws_per_message_deflate=False,
            # The pong of a producer that is being slowed down is late, not lost.
            ws_ping_timeout=None,
            timeout_graceful_shutdown=2,
            timeout_worker_healthcheck=30,
        )
        (_run_one if settings.workers == 1 else _run_several)(config, listener)


@contextmanager
def opened_store(settings: Settings) -> Iterator[Database]:
    """The store for a short job, whose failures are put in the operator's terms."""
    try:
        database = Database(store_url(settings.store))
        try:
            yield database
        finally:
            database.close()
    except ImportError as error:
        raise CannotStart(f"{error}; PostgreSQL needs the 'postgres' extra") from None
    except CommandError as error:
        raise CannotStart(f"the store is from a newer phasewatch: {error}") from None
    except ArgumentError:
        raise CannotStart("the store must be a URL such as sqlite:///phasewatch.db") from None
    except (ValueError, OSError, SQLAlchemyError, Refusal) as error:
        raise CannotStart(f"cannot open the store: {getattr(error, 'orig', error)}") from None


def missing_store(settings: Settings) -> Path | None:
    """The file of a SQLite store that does not exist yet."""
    with suppress(ValueError, ArgumentError):  # which opening it will name
        url = store_url(settings.store)
        if url.get_backend_name() == "sqlite" and not (path := Path(url.database or "")).exists():
            return path
    return None


def server_token(settings: Settings, database: Database) -> str:
    return settings.token or asyncio.run(database.write(replicas.token))


def completed(settings: Settings, token: str) -> Settings:
    """With the defaults that follow from the token and the address."""
    host = socket.gethostname() if settings.host in ("0.0.0.0", "::", "") else settings.host
    public_url = settings.public_url or AnyHttpUrl(_url(host, settings.port))
    secret = webhook_secret(token, settings)
    return settings.model_copy(update={"public_url": public_url, "webhook_secret": secret})


def checked_targets(settings: Settings) -> list[Target]:
    """Build every connector once, so that a mistake is told before any worker starts."""
    try:
        sources(settings)
        return targets(settings)
    except BadSetting as error:
        raise CannotStart(str(error)) from None


def _profiles(settings: Settings) -> Profiles:
    try:
        return Profiles.read(settings.profiles) if settings.profiles else Profiles()
    except ValueError as error:
        raise CannotStart(str(error)) from None


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _run_one(config: uvicorn.Config, listener: socket.socket) -> None:
    try:
        uvicorn.Server(config).run([listener])
    except KeyboardInterrupt:
        from phasewatch.api import warming

        if warming.under_way.locked():  # nothing stops that thread, and Python would wait for it
            os._exit(0)
    except SystemExit:
        raise CannotStart(FAILED) from None


def _run_several(config: uvicorn.Config, listener: socket.socket) -> None:
    ignored = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    supervisor = Multiprocess(config, [listener])
    if hasattr(signal, "SIGHUP"):  # at which uvicorn would restart the workers
        signal.signal(signal.SIGHUP, signal.SIG_IGN if ignored else signal.SIG_DFL)
    _stop_at_hangup()
    with TemporaryDirectory(prefix="phasewatch-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise CannotStart(FAILED)


def _create_worker(settings: Settings, policy: Policy, profiles: Profiles) -> "FastAPI":
    _stop_at_hangup()
    # The loop gives up the interpreter at each system call, and must soon get it back.
    sys.setswitchinterval(0.0005)
    # A large write's objects then die before a collection can promote them. Promotions set off full
    # collections, which walk every session.
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        from phasewatch.api.app import create_app  # the parent of several does without Numba

        return create_app(settings, policy, profiles)
    except Exception:  # after which uvicorn would start the worker again, without end
        logger.exception("the worker cannot start")
        # The supervisor would take a slow exit for a worker that hangs, and wait for it.
        if settings.workers > 1:
            os._exit(STARTUP_FAILURE)
        sys.exit(STARTUP_FAILURE)


def _stop_at_hangup() -> None:
    """In good order, unless `nohup` has said to carry on."""
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def _within_open_files(settings: Settings) -> Settings:
    """Raise the limit on open files. If it is still too low, so is the limit on connections."""
    if sys.platform == "win32":
        return settings
    import resource

    needed = FILES_A_CONNECTION * settings.max_connections + OTHER_FILES
    files, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (most, needed):  # macOS refuses its own "most", which is infinite
        with suppress(ValueError, OSError):
            if wanted > files >= 0:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
                files = wanted
    if not 0 <= files < needed:
        return settings
    connections = max(1, (files - OTHER_FILES) // FILES_A_CONNECTION)
    shortage = f"{settings.max_connections:,} connections need {needed:,} open files (ulimit -n)"
    if "max_connections" in settings.model_fields_set:
        raise CannotStart(f"{shortage}, and the system allows {files:,}")
    _tell(f"The limit is {connections:,} connections, since {shortage}.")
    return settings.model_copy(update={"max_connections": connections})


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise CannotStart(f"cannot listen on {settings.host}:{settings.port}: {error}") from None
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
    return listener


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
