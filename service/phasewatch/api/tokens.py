"""The server's token, and those that are limited to reading or to sending samples."""

import hmac
import re
from base64 import b64encode
from typing import Literal, NamedTuple

from phasewatch.api.settings import Settings

Right = Literal["all", "read", "send"]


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
            r"SOCKET /v1/sessions/[^/]+/stream|POST (/api/v2/write|/v1/sessions(/[^/]+/samples)?)"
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
