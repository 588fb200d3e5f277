"""Who may call: holders of a token and, on loopback, the programs and pages of our own account."""

import hmac
import os
import re
import socket
import struct
import sys
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Sequence
from secrets import compare_digest
from typing import Any, Literal, NamedTuple

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from phasewatch.api.problems import INFLUX_PATHS, answer
from phasewatch.api.settings import Settings
from phasewatch.connectors.options import is_loopback
from phasewatch.refusal import Refusal

Right = Literal["all", "read", "send"]

# The page and its scripts hold no data, and must load before they can ask for the token.
PUBLIC_PATHS = ("/", "/healthz", "/readyz", "/ping", "/health", "/docs", "/openapi.json")
PUBLIC_FOLDERS = ("/static/", "/docs-assets/")
SCHEMES = ("bearer", "token")  # the second is InfluxDB's
PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
ROOT = 0

# See sock_diag(7).
NETLINK_SOCK_DIAG = 4
SOCK_DIAG_BY_FAMILY = 20
NLM_F_REQUEST = 1
ANY = 0xFFFFFFFF

_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_REQUEST = struct.Struct("=BBxxI36sIII")  # inet_diag_req_v2
_ENDS = struct.Struct("!HH16s16s")  # the head of inet_diag_sockid
_REPLY = struct.Struct("=64xII")  # the account and the inode in inet_diag_msg


class Limit(NamedTuple):
    words: str
    calls: re.Pattern[str]
    """Matches "METHOD PATH", with ids still encoded. A socket's method is SOCKET."""


LIMITS: dict[Right, Limit] = {
    "read": Limit(
        "reading",
        re.compile(
            r"(GET|HEAD) .*|SOCKET /v1/sessions/[^/]+/watch|POST /v1/(dvv(/scan)?|files/\w+)"
        ),
    ),
    "send": Limit(
        "sending samples",
        re.compile(
            r"SOCKET /v1/sessions/[^/]+/stream|POST /v1/sessions(/[^/]+/samples)?"
            r"|POST (/api/v2)?/write|(GET|POST) /query"
        ),
    ),
}


def tokens(token: str, settings: Settings) -> dict[Right, str]:
    """The limited ones follow from the server's, so replicas agree, unless they are set."""

    def derived(right: Right) -> str:
        return f"{right}-{_key(token, right).hex()[:48]}"

    # The limited come first: a token that was set for two rights gets the lesser.
    return {
        "read": settings.read_token or derived("read"),
        "send": settings.send_token or derived("send"),
        "all": token,
    }


def webhook_secret(token: str, settings: Settings) -> str:
    return settings.webhook_secret or f"whsec_{b64encode(_key(token, 'webhook')).decode()}"


def _key(token: str, purpose: str) -> bytes:
    return hmac.digest(token.encode(), purpose.encode(), "sha256")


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


class Authentication:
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
        given = _given_token(connection).encode()
        offers = connection.scope.get("subprotocols", ())
        for right, token in self._policy.tokens.items():
            encoded = b"bearer." + urlsafe_b64encode(token.encode()).rstrip(b"=")
            if compare_digest(given, token.encode()) or any(
                compare_digest(offer.encode(), encoded) for offer in offers
            ):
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


def _given_token(connection: HTTPConnection) -> str:
    """InfluxDB 1's clients have only a password to give."""
    scheme, _, given = connection.headers.get("authorization", "").partition(" ")
    scheme, given = scheme.lower(), given.strip()
    if scheme in SCHEMES:
        return given
    if connection.scope["path"] not in INFLUX_PATHS:  # a browser would remember it
        return ""
    if "p" in connection.query_params or scheme != "basic":
        return connection.query_params.get("p", "")
    try:
        return b64decode(given).decode().partition(":")[2]
    except ValueError:
        return ""


def _split(authority: str) -> tuple[str, str]:
    name, colon, port = authority.lower().rpartition(":")
    if not (colon and port.isdigit()):
        name, port = authority.lower(), ""
    return name.removeprefix("[").removesuffix("]"), port


def account_of(client: Sequence[Any], server: Sequence[Any]) -> int | None:
    """The user id of the caller, given each end as (address, port); None if there is none."""
    if sys.platform != "linux":
        return None
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    try:
        addresses = (socket.inet_pton(family, end[0]) for end in (client, server))
        ends = _ENDS.pack(client[1], server[1], *addresses)
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, ANY, ends, 0, ANY, ANY)
        size = _HEADER.size + _REQUEST.size
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(size, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0) + request)
            reply = kernel.recv(4096, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if _HEADER.unpack_from(reply)[1] != SOCK_DIAG_BY_FAMILY:
        return None
    account, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # A socket that its program has closed has no inode, and reads as root's whoever opened it.
    # And for one that is gone, the kernel answers with whatever listens on its port.
    connected = _ENDS.unpack_from(reply, _HEADER.size + 4)[1] == server[1]
    return int(account) if inode and connected else None


def can_tell_accounts(address: str) -> bool:
    """Whether this system names the account of a connection to a loopback address."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with (
        socket.create_server((address, 0), family=family) as listener,
        socket.create_connection(listener.getsockname()[:2]) as caller,
    ):
        return account_of(caller.getsockname(), caller.getpeername()) is not None
