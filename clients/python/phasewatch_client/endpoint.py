"""A server's address and token, and the HTTP calls to it."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote

import httpx

from phasewatch_client.errors import PhasewatchError
from phasewatch_client.frames import Json

DEFAULT_URL = "http://127.0.0.1:8000"
CONNECT_SECONDS = 5


class Endpoint:
    def __init__(self, address: str, token: str | None) -> None:
        self.url = _base_url(address)
        if token and not all("!" <= character <= "~" for character in token):
            raise ValueError("a token is printable ASCII with no spaces")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        # A proxy's loopback is not ours, and it would be handed the token.
        self.direct = _is_this_machine(httpx.URL(self.url).host)
        self.http = self._new_client(None)  # a scan takes as long as it takes

    def _new_client(self, timeout: float | None) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            headers=self.headers,
            timeout=httpx.Timeout(timeout, connect=CONNECT_SECONDS),
            transport=httpx.AsyncHTTPTransport() if self.direct else None,
        )

    async def request(
        self, method: str, path: str, json: Any, content: bytes | None, query: Json
    ) -> httpx.Response:
        url = httpx.URL(self.url + path).copy_merge_params(present(query))
        headers = {} if content is None else {"Content-Type": "application/octet-stream"}
        try:
            reply = await self.http.request(
                method, url, json=json, content=content, headers=headers
            )
        except httpx.TransportError as failure:
            raise PhasewatchError.unreachable(self.url, failure) from None
        if not reply.is_success:
            raise PhasewatchError.from_response(self.url + path, reply.status_code, reply.content)
        return reply

    async def is_alive(self) -> bool:
        """Whether a server answers here. One that is still compiling does, but opens no socket."""
        # A blocking stream has an event loop of its own, on which `http` must not be used.
        with suppress(httpx.TransportError):
            async with self._new_client(2 * CONNECT_SECONDS) as probe:
                return (await probe.get(f"{self.url}/healthz")).is_success
        return False


def present(query: Json) -> Json:
    return {name: value for name, value in query.items() if value is not None}


def session_path(id: str, rest: str = "") -> str:
    if id in ("", ".", ".."):  # these would reach another route
        raise ValueError(f"{id!r} is not a session id")
    return f"/v1/sessions/{quote(id, safe='')}{rest}"


def _is_this_machine(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host.rstrip('.')}".endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _base_url(address: str) -> str:
    schemes = {"http": "http", "https": "https", "ws": "http", "wss": "https"}
    try:
        url = httpx.URL(address if "://" in address else f"http://{address}")
        if url.scheme in schemes and url.host and not url.query and (url.port or 0) < 2**16:
            return str(url.copy_with(scheme=schemes[url.scheme])).rstrip("/")
    except httpx.InvalidURL:
        pass
    raise ValueError(f"{address!r} is not a server's address, such as {DEFAULT_URL}")
