"""Refusals as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.types import Scope

from phasewatch import metrics
from phasewatch.files.errors import TooLarge, UnreadableFile
from phasewatch.refusal import Code, Refusal, explain

MEDIA_TYPE = "application/problem+json"

STATUS: dict[Code, int] = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "too_slow": 408,
    "session_exists": 409,
    "model_mismatch": 409,
    "columns_mismatch": 409,
    "gap": 409,
    "out_of_order": 409,
    "superseded": 409,
    "session_damaged": 409,
    "too_large": 413,
    "invalid": 422,
    "unreadable_file": 422,
    "too_many_sessions": 429,
    "too_many_connections": 429,
    "too_many_analyses": 429,
    "internal": 500,
    "store_unavailable": 503,
    "starting": 503,
    "stopping": 503,
    "outcome_unknown": 504,
}
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}

INFLUX_PATHS = ("/api/v2/write", "/write", "/query", "/ping", "/health")
# Telegraf would drop its batch at a 408 or 409, as at every other 4xx but 401, 403, 413 and 429.
INFLUX_STATUS: dict[Code, int] = {
    "invalid": 400,
    "too_slow": 503,
    "superseded": 503,
    "outcome_unknown": 503,
}
INFLUX_CODES = {
    401: "unauthorized",
    403: "forbidden",
    413: "request too large",
    422: "unprocessable entity",
    429: "too many requests",
    500: "internal error",
    503: "unavailable",
}


class InfluxError(BaseModel):
    code: str
    message: str
    error: str = Field(description="The same, where InfluxDB 1 has it.")
    line: int | None = Field(None, description="The first line that was not taken.")


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: Code
    detail: str
    columns: list[str] | None = Field(None, description="The choices, if a file needs a column.")


def problem(
    refusal: Refusal, headers: Mapping[str, str] | None = None, columns: list[str] | None = None
) -> Response:
    metrics.REFUSALS.labels(refusal.code).inc()
    status = STATUS[refusal.code]
    document = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=refusal.code,
        detail=refusal.message,
        columns=columns,
    )
    content = document.model_dump_json(exclude_none=True)
    return Response(content, status, headers or HEADERS.get(status), MEDIA_TYPE)


def influx_error(refusal: Refusal, line: int | None = None, status: int | None = None) -> Response:
    """InfluxDB's clients show `message`. They drop what is `invalid` with 400, and retry a 503."""
    metrics.REFUSALS.labels(refusal.code).inc()
    status = status or INFLUX_STATUS.get(refusal.code, STATUS[refusal.code])
    error = InfluxError(
        code=INFLUX_CODES.get(status, "invalid"),
        message=refusal.message,
        error=refusal.message,
        line=line,
    )
    content = error.model_dump_json(exclude_none=True)
    return Response(content, status, HEADERS.get(status), "application/json")


def answer(refusal: Refusal, scope: Scope) -> Response:
    """In the form that the caller's interface has."""
    return influx_error(refusal) if scope["path"] in INFLUX_PATHS else problem(refusal)


def require_json(request: Request) -> None:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not (media_type.startswith("application/") and media_type.endswith(("/json", "+json"))):
        raise Refusal("invalid", "send JSON, with the header 'Content-Type: application/json'")


def answer_errors_with_problems(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(request: Request, error: Refusal) -> Response:
        return answer(error, request.scope)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        # Each place begins with the part of the request: body, query, path or header.
        faults = [fault | {"loc": fault["loc"][1:]} for fault in error.errors()]
        return answer(Refusal("invalid", explain(faults, whole="the body")), request.scope)

    @app.exception_handler(UnreadableFile)
    async def unreadable(request: Request, error: UnreadableFile) -> Response:
        advice = " The command phasewatch scan takes a longer file." * isinstance(error, TooLarge)
        return problem(Refusal("unreadable_file", f"{error}{advice}"), columns=error.columns)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        codes: dict[int, Code] = {404: "not_found", 405: "method_not_allowed"}
        return problem(
            Refusal(codes.get(error.status_code, "invalid"), error.detail), error.headers
        )

    @app.exception_handler(Exception)
    async def failed(request: Request, error: Exception) -> Response:
        if isinstance(error, Refusal):  # raised while an answer was being sent
            return problem(error)
        return problem(Refusal("internal", "the server failed; its log has the cause"))
