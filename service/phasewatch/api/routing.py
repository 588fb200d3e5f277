"""What the routes share: ids in paths, known parameters, bounded bodies and OpenAPI entries."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import quote, unquote

from fastapi import APIRouter, Request, Response, Security
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Cookie, Header, Path
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import ASGIApp, Receive, Scope, Send

from phasewatch.api import problems
from phasewatch.api.documents import MAX_OPTIONS, encode, parse_options
from phasewatch.api.transport.requests import PIECE, receive_file
from phasewatch.refusal import Refusal

ORDINARY_BODY = 8 * 2**20
MAX_RECORDING = 2_000_000
OCTETS = "application/octet-stream"
BINARY = {"schema": {"type": "string", "format": "binary"}}
REFUSED = {
    "description": "Refused; nothing was changed.",
    "content": {problems.MEDIA_TYPE: {"schema": problems.Problem.model_json_schema()}},
}


def rest_router(tag: str, prefix: str = "/v1", refused: dict[str, Any] = REFUSED) -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=BoundedRoute,
        responses={"4XX": refused, "5XX": refused},
        dependencies=[Security(HTTPBearer(auto_error=False))],  # only for /docs
    )


def request_body(by_media_type: dict[str, Any]) -> dict[str, Any]:
    """The OpenAPI entry of a body that a route reads itself."""
    return {"requestBody": {"required": True, "content": by_media_type}}


def example(body: Any) -> dict[str, Any]:
    """The OpenAPI entry of a JSON body's example. Without one, /docs makes up every field."""
    return {"requestBody": {"content": {"application/json": {"example": body}}}}


def json_response(content: dict[str, Any] | str | bytes) -> Response:
    text = encode(content) if isinstance(content, dict) else content
    return Response(text, media_type="application/json")


class BoundedRoute(APIRoute):
    """A body is options that FastAPI reads, `request.body()`, or else `receive_file`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        parameters = get_flat_params(self.dependant)
        elsewhere = Path | Header | Cookie  # the fields of a query model are plain ones
        known = [each.alias for each in parameters if not isinstance(each.field_info, elsewhere)]

        async def handle_bounded(original: Request) -> Response:
            scope = original.scope
            request = _Request({**scope, "path_params": path_parameters(scope)}, original.receive)
            _refuse_unknown(request, known)
            if self.body_field:  # here, because FastAPI would turn our refusals into a bare 400
                await request.read_options()
            return await handle(request)

        return handle_bounded


def _refuse_unknown(request: Request, known: list[str]) -> None:
    for name in request.query_params:
        if name not in known:
            choices = f"only {', '.join(known)}" if known else "none"
            raise Refusal("invalid", f"{name[:40]}: no such parameter; this call takes {choices}")


class _Request(Request):
    content: bytes | None = None
    options: Any = None

    async def body(self, limit: int = ORDINARY_BODY) -> bytes:
        if self.content is None:
            file = await receive_file(self, min(limit, self.app.state.service.settings.max_body))
            self.content = file.read(PIECE)
            if len(self.content) == PIECE:
                self.content += await asyncio.to_thread(file.read)
        return self.content

    async def read_options(self) -> None:
        if content := await self.body(MAX_OPTIONS):
            problems.require_json(self)
            self.options = parse_options(content)

    async def json(self) -> Any:
        return self.options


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
