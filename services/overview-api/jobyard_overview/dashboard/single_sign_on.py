"""Signing in through the provider.

A person's session is short. When it has run out, the browser goes through the provider again, which tells
Jobyard their groups anew and, while its own session lasts, asks them nothing.
"""

import logging
from contextlib import suppress
from urllib.parse import urlencode

from aiohttp import web

from jobyard.errors import Forbidden, Invalid, Refused, Unauthorized, Unavailable
from jobyard_overview.access import Caller, Callers
from jobyard_overview.calls import Backend
from jobyard_overview.dashboard import pending_sign_ins, session
from jobyard_overview.dashboard.pending_sign_ins import PendingSignIn
from jobyard_overview.dashboard.rendering import plain_page, redirect, sign_in_page
from jobyard_overview.sso.provider import Provider, error_code
from jobyard_overview.sso.settings import CALLBACK_PATH, START_PATH, SsoSettings

log = logging.getLogger(__name__)

_ADVICE = {
    "access_denied": "If you did not cancel, ask an admin to assign Jobyard to you there",
    "invalid_scope": "An admin must check JOBYARD_OIDC_SCOPES",
}


class SingleSignOn:
    def __init__(self, settings: SsoSettings, callers: Callers, backend: Backend) -> None:
        self._settings, self._provider = settings, Provider(settings)
        self._callers, self._backend = callers, backend
        self._is_secure = settings.public_url.startswith("https:")

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(START_PATH, self._start, allow_head=False),
            web.get(CALLBACK_PATH, self._finish, allow_head=False),
        ]

    async def check(self) -> None:
        """Raises `Invalid` for wrong settings. A provider that is down must not keep tokens from working."""
        try:
            await self._provider.discover()
        except Unavailable as error:
            log.warning("single sign-on does not work yet: %s", error)
        else:
            log.info("single sign-on is on, with the redirect URI %s", self._settings.redirect_uri)

    def link(self, target: str) -> str:
        """Under the public URL, because the provider's answer must meet the cookie that is set there."""
        return f"{self._settings.public_url}{START_PATH}?{urlencode({'next': target})}"

    def renewal(self, request: web.Request, target: str) -> web.Response:
        """A page and no redirect, since browsers let no form of ours lead to another site."""
        return plain_page(request, "renewing.html", link=self.link(target))

    async def should_renew(self, request: web.Request, caller: Caller) -> bool:
        """Between two pages, a renewal interrupts nothing."""
        is_due = caller.person and caller.person.time_left < self._settings.session / 2
        if is_due and request.headers.get("Sec-Fetch-Mode") == "navigate":
            with suppress(Unavailable, Invalid):
                return bool(await self._provider.discover())
        return False

    async def _start(self, request: web.Request) -> web.Response:
        pending = PendingSignIn(session.own_path(request.query.get("next", "")))
        try:
            url = await self._provider.authorization_url(
                pending.verifier, pending.state, another_account="another_account" in request.query
            )
        except (Unavailable, Invalid) as error:
            return self._refusal(request, Unavailable(str(error)), pending.target, retry=True)
        response = redirect(url)
        pending.keep(request, response, secure=self._is_secure)
        return response

    async def _finish(self, request: web.Request) -> web.Response:
        if not (pending := PendingSignIn.of_answer(request)):
            stray = Unauthorized(
                "this sign-in was used already, was begun in another browser, or took over"
                f" {pending_sign_ins.MINUTES} minutes. Try again"
            )
            return self._refusal(request, stray, "")
        try:
            response = await self._admit(request, pending)
        except Refused as refusal:
            response = self._refusal(request, refusal, pending.target)
        pending.forget(response)
        return response

    async def _admit(self, request: web.Request, pending: PendingSignIn) -> web.Response:
        earlier, answer = session.secret_in_cookie(request), request.query
        if "error" in answer or not answer.get("code"):
            error = error_code(answer.get("error"))
            advice = _ADVICE.get(error, "Try again, or ask an admin to look into the provider's log")
            raise Unauthorized(f"the provider did not sign you in ({error}). {advice}")
        try:
            person = await self._provider.identify(answer["code"], pending.verifier, answer.get("iss"))
        except Forbidden:
            with suppress(Unavailable):
                if await self._callers.was_a_person(earlier):
                    await session.end(self._backend, earlier)
            raise
        secret = await session.begin_for(self._backend, person, self._settings.session, earlier)
        response = redirect(pending.target or "/")
        session.set_cookie(request, response, secret, secure=self._is_secure)
        return response

    def _refusal(
        self, request: web.Request, refusal: Refused, target: str, *, retry: bool = False
    ) -> web.Response:
        log.warning("a single sign-on failed: %s", refusal)
        return sign_in_page(
            request, refusal.status, next=target, sso=self.link(target), sso_error=str(refusal), retry=retry
        )
