"""Who may call: holders of a token and, on loopback, the programs and pages of our own account."""

import os
from base64 import urlsafe_b64encode
from secrets import compare_digest
from typing import NamedTuple

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from phasewatch.api.accounts import account_of
from phasewatch.api.problems import answer
from phasewatch.api.tokens import LIMITS, Right
from phasewatch.connectors.options import is_loopback
from phasewatch.refusal import Refusal

# The page and its scripts hold no data, and must load before they can ask for the token.
PUBLIC_PATHS = ("/", "/healthz", "/readyz", "/ping", "/docs", "/openapi.json")
PUBLIC_FOLDERS = ("/static/", "/docs-assets/")
SCHEMES = ("bearer", "token")  # the second is InfluxDB's
PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
ROOT = 0


class Policy(NamedTuple):
    tokens: dict[Right, str]
    origins: list[str]
    local: bool
    """Whether callers on this machine can do without a token."""
    by_account: bool
    """Whether the system tells their accounts, so that only ours and root can."""


def is_public(scope: Scope) -> bool:
    return scope["path"] in PUBLIC_PATHS or scope["path"].startswith(PUBLIC_FOLDERS)


def limited(right: Right) -> Refusal:
    return Refusal("forbidden", f"this token is limited to {LIMITS[right].words}")


class Access:
    """Leaves the caller's `right` in the request's state."""

    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app = app
        self._policy = policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and not is_public(scope):
            connection = HTTPConnection(scope)
            try:
                connection.state.right = self._admit(connection)
            except Refusal as refusal:
                await answer(refusal, scope)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _admit(self, connection: HTTPConnection) -> Right:
        """No browser sends a token unasked, so Host and Origin need no check beside it."""
        if right := self._right_by_token(connection):
            call = f"{connection.scope.get('method', 'SOCKET')} {connection.scope['path']}"
            if right in LIMITS and not LIMITS[right].calls.fullmatch(call):
                raise limited(right)
            return right
        if not (self._policy.local and self._is_ours(connection)):
            raise Refusal(
                "unauthorized",
                "send this server's token as 'Authorization: Bearer TOKEN'; "
                "`phasewatch token` prints it",
            )
        self._refuse_foreign_page(connection)
        return "all"

    def _right_by_token(self, connection: HTTPConnection) -> Right | None:
        scheme, _, given = connection.headers.get("authorization", "").partition(" ")
        offers = connection.scope.get("subprotocols", ())
        for right, token in self._policy.tokens.items():
            encoded = b"bearer." + urlsafe_b64encode(token.encode()).rstrip(b"=")
            if (
                scheme.lower() in SCHEMES and compare_digest(given.strip().encode(), token.encode())
            ) or any(compare_digest(offer.encode(), encoded) for offer in offers):
                return right
        return None

    def _is_ours(self, connection: HTTPConnection) -> bool:
        """A proxy calls for others, whichever account runs it."""
        if any(name in connection.headers for name in PROXY_HEADERS):
            return False
        if not self._policy.by_account:
            return True
        client, server = connection.scope["client"], connection.scope["server"]
        return bool(client) and account_of(client, server) in (ROOT, os.geteuid())

    def _refuse_foreign_page(self, connection: HTTPConnection) -> None:
        """A page of another site can reach loopback, under its own Origin or a rebound Host."""
        name, port = _split(connection.headers.get("host", ""))
        if not is_loopback(name):
            raise Refusal(
                "forbidden", "without a token, the Host must be localhost or a loopback address"
            )
        origin = connection.headers.get("origin")
        if origin is None or origin in self._policy.origins:
            return
        origin_name, origin_port = _split(origin.partition("://")[2])
        if not (is_loopback(origin_name) and origin_port == port):
            raise Refusal(
                "forbidden", "this Origin is foreign; the operator can allow it with --origins"
            )


def _split(authority: str) -> tuple[str, str]:
    name, colon, port = authority.lower().rpartition(":")
    if not (colon and port.isdigit()):
        name, port = authority.lower(), ""
    return name.removeprefix("[").removesuffix("]"), port
