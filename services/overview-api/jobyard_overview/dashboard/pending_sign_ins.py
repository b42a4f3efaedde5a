"""Sign-ins that wait for the provider's answer.

Each is a cookie of its own, named after its `state`. So any replica can finish it, no other browser can, and
tabs do not disturb each other.
"""

import hashlib
import secrets
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, unquote

from aiohttp import web

from jobyard_overview.dashboard.session import own_path
from jobyard_overview.sso.settings import START_PATH

MINUTES = 15

_PREFIX = "jobyard_sso_"
# Browsers drop a cookie of over 4 KiB, and servers refuse a request with 8 KiB of them.
_MOST_BYTES = 3500


@dataclass(frozen=True)
class PendingSignIn:
    target: str
    verifier: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)

    @property
    def state(self) -> str:
        return hashlib.sha256(f"state {self.verifier}".encode(errors="replace")).hexdigest()[:32]

    @classmethod
    def of_answer(cls, request: web.Request) -> Self | None:
        state = request.query.get("state", "")
        verifier, _, target = request.cookies.get(_PREFIX + state, "").partition(".")
        found = cls(own_path(unquote(target)), verifier)
        return found if verifier and found.state == state else None

    def keep(self, request: web.Request, response: web.StreamResponse, *, secure: bool) -> None:
        """The oldest make room, if they must. A target that could never fit is left out."""
        name, target = _PREFIX + self.state, quote(self.target, safe="")
        value = f"{self.verifier}.{target if len(target) < _MOST_BYTES - 100 else ''}"
        response.set_cookie(
            name, value, path=START_PATH, max_age=MINUTES * 60, httponly=True, samesite="Lax", secure=secure
        )
        size = len(name + value)
        for other, text in reversed(list(request.cookies.items())):
            if other.startswith(_PREFIX) and (size := size + len(other + text)) > _MOST_BYTES:
                response.del_cookie(other, path=START_PATH)

    def forget(self, response: web.StreamResponse) -> None:
        response.del_cookie(_PREFIX + self.state, path=START_PATH)
