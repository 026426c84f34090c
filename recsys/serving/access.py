"""Who may call the service."""

import ipaddress
from dataclasses import dataclass, field
from secrets import compare_digest
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

TOKEN_VARIABLE = "RECSYS_TOKEN"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Access:
    """With a token, those who bear it. With none, programs on this machine, unless it is open to anyone."""

    token: str | None = field(default=None, repr=False)
    is_open: bool = False

    def check(self, headers: Headers) -> None:
        if self.token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not compare_digest(given.encode("latin-1"), self.token.encode()):
                raise HTTPException(
                    401, "Send the token as: Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"}
                )
        elif not self.is_open and not all(map(_is_local, [f"//{headers.get('host')}", *headers.getlist("origin")])):
            # Otherwise any web page could reach it through the browser of someone on this machine.
            raise HTTPException(403, f"Without {TOKEN_VARIABLE} or --no-auth, only localhost is answered.")


def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False
