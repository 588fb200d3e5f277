"""Assembles the FastAPI application: its routes, the dashboard's files and the middleware."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.types import Scope

from phasewatch.api.auth import Authentication, Policy
from phasewatch.api.problems import answer_errors_with_problems
from phasewatch.api.routes import (
    alarms,
    analysis,
    files,
    influx,
    operation,
    records,
    sessions,
    sockets,
)
from phasewatch.api.routing import EncodedPaths
from phasewatch.api.service import Service
from phasewatch.api.settings import Settings
from phasewatch.api.transport.logs import AccessLog
from phasewatch.api.transport.requests import Admission, Bodies, Staggered, Uploads
from phasewatch.sessions.profiles import Profiles

ROUTES = sockets, analysis, files, sessions, records, alarms, influx, operation
DASHBOARD = Path(__file__).parents[1] / "dashboard"
CONTENT_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
ALWAYS_ASK = {"Cache-Control": "no-cache"}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """A browser must ask each time, or after an upgrade it would mix old and new modules."""
        response = await super().get_response(path, scope)
        response.headers.update(ALWAYS_ASK)
        return response


async def _page() -> FileResponse:
    headers = {"Content-Security-Policy": CONTENT_POLICY, **ALWAYS_ASK}
    return FileResponse(DASHBOARD / "index.html", headers=headers)


def create_app(settings: Settings, policy: Policy, profiles: Profiles) -> FastAPI:
    service = Service(settings, profiles)
    app = FastAPIOffline(
        title="phasewatch",
        version=version("phasewatch"),
        summary="Online prediction and nonlinearity drift detection.",
        description="Stream samples over the WebSocket at `/v1/sessions/{id}/stream`, and follow "
        "a session at `/v1/sessions/{id}/watch`.",
        lifespan=service.running,
        redoc_url=None,
        static_url="/docs-assets",
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service = service
    answer_errors_with_problems(app)
    for routes in ROUTES:
        app.include_router(routes.router)
    app.add_api_route("/", _page, include_in_schema=False)
    # In a checkout, the JavaScript client is a link to its own folder.
    app.mount("/static", _Files(directory=DASHBOARD, follow_symlink=True))

    # The last one added sees a request first.
    uploads = Uploads(settings.patience)
    app.add_middleware(Bodies, uploads=uploads)
    app.add_middleware(
        Admission, ready=service.ready, limit=settings.max_connections, uploads=uploads
    )
    app.add_middleware(Authentication, policy=policy)
    if origins := settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"]
        )
    app.add_middleware(AccessLog)
    app.add_middleware(EncodedPaths)
    app.add_middleware(Staggered)
    return app
