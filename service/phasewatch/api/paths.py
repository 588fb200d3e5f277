"""Free text as one segment of a path, in which `%2F` is no separator."""

from typing import Any
from urllib.parse import quote, unquote

from starlette.types import ASGIApp, Receive, Scope, Send

from phasewatch.refusal import Refusal


class EncodedPaths:
    """Has the interface routed on the path as it was sent; `path_parameters` decodes the parts."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path", "").startswith("/v1/"):
            scope["path"] = scope["raw_path"].decode("ascii")
        await self._app(scope, receive, send)


def path_parameters(scope: Scope) -> dict[str, Any]:
    try:
        return {name: unquote(text, errors="strict") for name, text in scope["path_params"].items()}
    except UnicodeDecodeError:
        raise Refusal("invalid", "the path is not percent-encoded UTF-8") from None


def segment(text: str) -> str:
    return quote(text, safe="")
