"""The OpenID provider, by the code flow with PKCE. Its tokens are read once, and never kept or logged."""

import asyncio
import hashlib
import re
import time
from typing import Any

import aiohttp
from authlib.oauth2 import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import errors, jwt
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from msgspec import Struct

from jobyard.errors import Invalid, Unauthorized, Unavailable
from jobyard.messages.codec import convert, decode
from jobyard.messages.tokens import Person
from jobyard.names import quoted
from jobyard_overview.sso.claims import Claims, lacks_any, person_in
from jobyard_overview.sso.settings import SsoSettings, is_safe_url

_PATIENCE_SECONDS = 5
_REMEMBERED_SECONDS = 10
_CLOCK_SKEW_SECONDS = 60
_MOST_BYTES = 1 << 20
_ALGORITHMS = [*(kind + bits for kind in ("RS", "PS", "ES") for bits in ("256", "384", "512")), "EdDSA"]
_GOOGLE = "https://accounts.google.com"


class Metadata(Struct, kw_only=True):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


class Provider:
    """A `verifier` is the secret of one sign-in, which its browser keeps."""

    def __init__(self, settings: SsoSettings) -> None:
        self.settings = settings
        self._discovering = asyncio.Lock()
        self._discovered: Metadata | Unavailable | Invalid = Unavailable()
        self._discover_at = 0.0

    async def discover(self) -> Metadata:
        """Raises `Invalid` if the provider contradicts the settings, and else `Unavailable`.

        A failure is remembered too, so that visitors who are not signed in cannot flood the provider.
        """
        async with self._discovering:
            if time.monotonic() >= self._discover_at:
                try:
                    self._discovered = await self._read_metadata()
                except (Unavailable, Invalid) as error:
                    self._discovered = error
                self._discover_at = time.monotonic() + _REMEMBERED_SECONDS
        if isinstance(self._discovered, Exception):
            raise self._discovered.with_traceback(None)
        return self._discovered

    async def authorization_url(self, verifier: str, state: str, *, another_account: bool) -> str:
        metadata = await self.discover()
        prompt = "select_account" if metadata.issuer == _GOOGLE else "login"
        return prepare_grant_uri(
            metadata.authorization_endpoint,
            self.settings.client_id,
            "code",
            self.settings.redirect_uri,
            self.settings.scopes,
            state,
            nonce=_nonce(verifier),
            code_challenge=create_s256_code_challenge(verifier),
            code_challenge_method="S256",
            prompt=prompt if another_account else None,
        )

    async def identify(self, code: str, verifier: str, issuer: str | None) -> Person:
        """`issuer` is what came with the code, if anything did."""
        metadata = await self.discover()
        if issuer not in (None, metadata.issuer):
            raise Unauthorized("the answer came from another issuer than JOBYARD_OIDC_ISSUER")
        id_token, access_token = await self._redeem(metadata, code, verifier)
        sources = [await self._verified(metadata, id_token, access_token, _nonce(verifier))]
        if metadata.userinfo_endpoint and lacks_any(sources[0], self.settings):
            bearer = {"Authorization": f"Bearer {access_token}"}
            sources.append(await _get("userinfo endpoint", metadata.userinfo_endpoint, bearer))
            if sources[1].get("sub") != sources[0]["sub"]:
                raise Unauthorized("the provider's userinfo is about another person than its ID token")
        return person_in(sources, self.settings)

    async def _read_metadata(self) -> Metadata:
        # Auth0's issuer ends with a slash, which is easily left out.
        issuer = self.settings.issuer.rstrip("/")
        try:
            document = await _get("discovery document", f"{issuer}/.well-known/openid-configuration")
            metadata = convert(document, Metadata)
        except (Unavailable, Invalid) as error:
            cause = (
                error if isinstance(error, Unavailable) else "the provider's discovery document is not one"
            )
            raise Unavailable(f"{cause}. If this lasts, check JOBYARD_OIDC_ISSUER") from None
        if metadata.issuer.rstrip("/") != issuer:
            raise Invalid(
                f"JOBYARD_OIDC_ISSUER is not what the provider calls itself: set it to {metadata.issuer!a}"
                + (", with your directory's id" if "{tenantid}" in metadata.issuer else "")
            )
        for name in ("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint"):
            if (url := getattr(metadata, name)) is not None and not is_safe_url(url):
                raise Invalid(
                    f"the provider at JOBYARD_OIDC_ISSUER gives its {name} as {quoted(url)}:"
                    " have it give an https address"
                )
        return metadata

    async def _redeem(self, metadata: Metadata, code: str, verifier: str) -> tuple[str, str]:
        """Returns the ID token and the access token."""
        settings = self.settings
        has_basic = "client_secret_basic" in metadata.token_endpoint_auth_methods_supported
        method = "client_secret_basic" if has_basic else "client_secret_post"
        url, headers, body = ClientAuth(settings.client_id, settings.client_secret, method).prepare(
            "POST",
            metadata.token_endpoint,
            {"Content-Type": "application/x-www-form-urlencoded"},
            prepare_token_request(
                "authorization_code", redirect_uri=settings.redirect_uri, code=code, code_verifier=verifier
            ),
        )
        status, answer = await _request("token endpoint", url, dict(headers), body)
        error = error_code(answer.get("error"))
        if status == 401 or error in ("invalid_client", "unauthorized_client"):
            raise Unauthorized(
                f"the provider does not accept Jobyard's client ({error}). An admin must check"
                " JOBYARD_OIDC_CLIENT_ID, and that JOBYARD_OIDC_CLIENT_SECRET is right and has not expired"
            )
        if status != 200:
            raise Unauthorized(f"the provider did not confirm this sign-in ({error}). Try again")
        tokens = str(answer.get("id_token") or ""), str(answer.get("access_token") or "")
        if not all(re.fullmatch(r"[ -~]+", token) for token in tokens):
            raise Unauthorized(
                "the provider sent no ID token. An admin must give the client the scope openid"
            )
        return tokens

    async def _verified(self, metadata: Metadata, id_token: str, access_token: str, nonce: str) -> Claims:
        # Read for each sign-in, so a new key works at once, and one that was withdrawn does not.
        keys: Any = await _get("list of keys", metadata.jwks_uri)
        issuers = [_GOOGLE, "accounts.google.com"] if metadata.issuer == _GOOGLE else [metadata.issuer]
        try:
            registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
            token = jwt.decode(id_token, KeySet.import_key_set(keys), registry=registry)
            claims = CodeIDToken(
                token.claims,
                token.header,
                {"iss": {"essential": True, "values": [*issuers]}, "sub": {"essential": True}},
                {"client_id": self.settings.client_id, "nonce": nonce, "access_token": access_token},
            )
            claims.validate(leeway=_CLOCK_SKEW_SECONDS)
        except (errors.JoseError, ValueError, KeyError, TypeError) as error:
            raise Unauthorized(f"the provider's ID token was refused, because {_flaw(error)}") from None
        return claims


def error_code(error: object) -> str:
    """Only a code is passed on. A provider's longer text may quote what it was sent."""
    return error if isinstance(error, str) and re.fullmatch(r"[a-z_]{1,40}", error) else "no reason given"


def _nonce(verifier: str) -> str:
    return hashlib.sha256(f"nonce {verifier}".encode()).hexdigest()


def _flaw(error: Exception) -> str:
    if isinstance(error, errors.ExpiredTokenError):
        return "it has expired. If this happens again, an admin must check the servers' clocks"
    if isinstance(error, errors.ClaimError):
        if error.claim in ("iat", "nbf"):
            return "its time is wrong. An admin must check the servers' clocks"
        meaning = {"iss": "issuer", "aud": "audience", "azp": "audience", "sub": "subject"}
        return f"its {meaning.get(error.claim, error.claim)} is missing or wrong"
    if isinstance(error, errors.UnsupportedAlgorithmError):
        return "it is not signed with a public key. An admin must have the provider sign with RS256"
    return "none of the provider's keys proves its signature"


async def _get(what: str, url: str, headers: dict[str, str] | None = None) -> dict[str, Any]:
    status, answer = await _request(what, url, headers or {})
    if status != 200:
        raise Unavailable(f"the provider's {what} answered with status {status}")
    return answer


async def _request(
    what: str, url: str, headers: dict[str, str], body: str | None = None
) -> tuple[int, dict[str, Any]]:
    """Follows no redirect, which could take a secret elsewhere."""
    method, headers = "POST" if body else "GET", {"Accept": "application/json", **headers}
    try:
        async with (
            asyncio.timeout(_PATIENCE_SECONDS),
            aiohttp.ClientSession(trust_env=url.startswith("https:")) as http,
            http.request(method, url, headers=headers, data=body, allow_redirects=False) as response,
        ):
            status, data = response.status, b""
            while len(data) <= _MOST_BYTES and (more := await response.content.readany()):
                data += more
    except aiohttp.ClientConnectorCertificateError:
        raise Unavailable(
            f"the certificate of the provider's {what} is not trusted: name your own CA in SSL_CERT_FILE"
        ) from None
    except (aiohttp.ClientError, OSError):
        raise Unavailable(f"the provider's {what} cannot be reached") from None
    if status < 500 and status != 429:
        try:
            return status, decode(data, dict[str, Any])
        except Invalid:
            if status == 200:
                raise Unavailable(f"the provider's {what} is not a JSON object of at most 1 MiB") from None
    raise Unavailable(f"the provider's {what} answered with status {status}")
