"""The dashboard's page and files."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

FOLDER = Path(__file__).parents[2] / "dashboard"
POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
ALWAYS_ASK = {"Cache-Control": "no-cache"}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """A browser must ask each time, or after an upgrade it would mix old and new modules."""
        response = await super().get_response(path, scope)
        response.headers.update(ALWAYS_ASK)
        return response


router = APIRouter(include_in_schema=False)
# In a checkout, the JavaScript client is a link to its own folder.
static_files = _Files(directory=FOLDER, follow_symlink=True)


@router.get("/")
async def dashboard() -> FileResponse:
    headers = {"Content-Security-Policy": POLICY, **ALWAYS_ASK}
    return FileResponse(FOLDER / "index.html", headers=headers)
