"""Logs as one JSON object a line on standard error, and a line for each request."""

import logging
import time
from datetime import UTC, datetime
from typing import Any

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from phasewatch import metrics
from phasewatch.api.auth import is_public

logger = logging.getLogger("phasewatch.access")

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "pid": record.process,
            **{key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(line, default=str).decode()


def log_config(level: str) -> dict[str, Any]:
    # Libraries stay at "warning": below that, uvicorn and httpx log whole URLs and headers.
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": JsonLines}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "phasewatch": {"level": level.upper()},
            "uvicorn.error": {"level": "WARNING"},
            "python_multipart": {"level": "CRITICAL"},  # its errors are the caller's, who is told
        },
    }


class AccessLog:
    """Logs the path but never the query or the headers, which is where a token could be."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 500
        routine = is_public(scope) or scope["path"] == "/metrics"
        about = {"method": scope["method"], "path": scope["path"]}

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            seconds = time.perf_counter() - started
            route = getattr(scope.get("route"), "path", "other")
            metrics.REQUESTS.labels(route, status).observe(seconds)
            about |= {"status": status, "seconds": round(seconds, 4)}
            logger.log(logging.DEBUG if routine else logging.INFO, "request", extra=about)
