"""Runs `provider.js`, and goes through it as a browser would."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import aiohttp
from yarl import URL

from jobyard_overview.sso.settings import sso_settings
from tests.support.node import npm_ci
from tests.support.processes import Process, free_port
from tests.support.waiting import until_sync

SECRET = "a secret: with+odd/signs%20~"
RULES = [
    {"group": "platform", "role": "admin"},
    {"group": "shop-admins", "role": "admin", "apps": ["shop"]},
    {"group": "office-readers", "role": "viewer", "apps": ["office"]},
    {"group": "acme-support", "role": "operator", "tenants": ["acme"]},
    {"group": "staff", "role": "user"},
]
FORGERIES = {
    "issuer": ({"claims": {"iss": "http://localhost:1"}}, "its issuer is missing or wrong"),
    "audience": ({"claims": {"aud": "another-client"}}, "its audience is missing or wrong"),
    "party": ({"claims": {"aud": ["jobyard", "other"], "azp": "other"}}, "its audience is missing or wrong"),
    "nonce": ({"claims": {"nonce": "another"}}, "its nonce is missing or wrong"),
    "no nonce": ({"claims": {"nonce": None}}, "its nonce is missing or wrong"),
    "expired": ({"claims": {"exp": 1_000_000_000}}, "it has expired"),
    "no expiry": ({"claims": {"exp": None}}, "its exp is missing or wrong"),
    "early": ({"claims": {"nbf": 9_000_000_000}}, "its time is wrong"),
    "subject": ({"claims": {"sub": ""}}, "its subject is missing or wrong"),
    "signature": ({"key": "second"}, "none of the provider's keys"),
    "unknown key": ({"header": {"kid": "second"}, "key": "second"}, "none of the provider's keys"),
    "unsigned": ({"header": {"alg": "none"}}, "not signed with a public key"),
    "shared key": ({"header": {"alg": "HS256"}}, "not signed with a public key"),
}


def account(name, *groups):
    return {"id_token": {"email": f"{name}@example.com", "email_verified": True, "groups": groups}}


def variables(issuer="https://login.example.com", public_url="https://jobs.example.com", **more):
    given = {"ISSUER": issuer, "CLIENT_ID": "jobyard", "CLIENT_SECRET": SECRET, "GROUPS": json.dumps(RULES)}
    named = {f"JOBYARD_OIDC_{name}": value for name, value in (given | more).items()}
    return {"JOBYARD_PUBLIC_URL": public_url, **named}


@contextmanager
def running_provider(folder):
    here, port = Path(__file__).parent, free_port()
    npm_ci(here)
    process = Process([here / "provider.js", port], os.environ, folder, False, program=["node"])
    try:
        until_sync(lambda: "listening" in process.output or process.popen.poll())
        yield LocalProvider(port)
    finally:
        process.destroy()


class LocalProvider:
    def __init__(self, port):
        # Another site than 127.0.0.1, so that browsers hold cookies back as they do in production.
        self.url = f"http://localhost:{port}"

    async def set_up(self, public_url="https://jobs.example.com", **more):
        """Forgets what earlier tests changed, and returns settings that fit."""
        settings = sso_settings(variables(self.url, public_url, **more))
        self._setup = {"secret": SECRET, "redirect_uri": settings.redirect_uri, "key": "first"}
        await self.change(method="client_secret_basic", accounts={"ops": account("ops", "platform")})
        return settings

    async def change(self, **changes):
        """Returns every code, verifier and token that it has seen so far."""
        self._setup |= changes
        async with aiohttp.request("POST", f"{self.url}/control", json=self._setup) as response:
            return json.loads(await response.read())

    async def answer(self, url, name="ops"):
        """Logs in at an authorization URL. Returns the address to which the provider sends the browser."""
        url = URL(url, encoded=True)
        async with aiohttp.ClientSession() as http:
            while str(url).startswith(self.url):
                form = {"account": name} if url.path.startswith("/interaction/") else None
                async with http.request(
                    "POST" if form else "GET", url, data=form, allow_redirects=False
                ) as r:
                    assert r.status == 303, await r.text()
                    url = url.join(URL(r.headers["Location"]))
        return url
