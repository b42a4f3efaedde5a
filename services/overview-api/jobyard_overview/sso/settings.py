"""The variables of single sign-on. No message shows a variable's secret."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

from jobyard.durations import Duration
from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.names import unknown
from jobyard_overview.sso.grants import GroupRule

START_PATH = "/sign-in/sso"
CALLBACK_PATH = f"{START_PATH}/callback"

_EXAMPLE_GROUPS = '[{"group": "platform", "role": "admin"}]'
_NEEDED = {
    "JOBYARD_OIDC_ISSUER": "the provider's issuer, like https://login.example.com/realms/main",
    "JOBYARD_OIDC_CLIENT_ID": "the id of the client that you registered with the provider",
    "JOBYARD_OIDC_CLIENT_SECRET": "the secret of the client that you registered with the provider",
    "JOBYARD_OIDC_GROUPS": f"what each group may do, like {_EXAMPLE_GROUPS}",
    "JOBYARD_PUBLIC_URL": "the dashboard's address in a browser, like https://jobyard.example.com",
}
_DEFAULTS = {
    "JOBYARD_OIDC_SCOPES": "openid profile email",
    "JOBYARD_OIDC_GROUPS_CLAIM": "groups",
    "JOBYARD_OIDC_NAME_CLAIM": "email",
    "JOBYARD_OIDC_SESSION": "15m",
    "JOBYARD_OIDC_TOKEN_LIFETIME": "24h",
}
_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:[0-9]*)?")
_OWN_VARIABLE = re.compile(r"(?i)jobyard_oidc_")


@dataclass(frozen=True, kw_only=True)
class SsoSettings:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    rules: list[GroupRule]
    public_url: str
    scopes: list[str]
    groups_claims: list[str]
    name_claim: str
    session: timedelta
    token_lifetime: timedelta

    @property
    def redirect_uri(self) -> str:
        return self.public_url + CALLBACK_PATH


def sso_settings(variables: Mapping[str, str]) -> SsoSettings | None:
    """None if single sign-on is off."""
    given = {name: value.strip() for name, value in variables.items() if value.strip()}
    if not (own := sorted(filter(_OWN_VARIABLE.match, given))):
        return None
    for name in own:
        if name not in _NEEDED | _DEFAULTS:
            raise Invalid(unknown("variable", name, _NEEDED | _DEFAULTS))
        if re.search(r"[\ud800-\udfff]", given[name]):
            raise Invalid(f"{name} has bytes that are not UTF-8")
    if missing := [f"{name} is not set: give {what}" for name, what in _NEEDED.items() if name not in given]:
        raise Invalid("\n".join([f"single sign-on needs more than {', '.join(own)}", *missing]))
    values = _DEFAULTS | given
    return SsoSettings(
        issuer=_issuer(values),
        client_id=values["JOBYARD_OIDC_CLIENT_ID"],
        client_secret=values["JOBYARD_OIDC_CLIENT_SECRET"],
        rules=_rules(values["JOBYARD_OIDC_GROUPS"]),
        public_url=_public_url(values),
        scopes=list(dict.fromkeys(["openid", *_words(values, "JOBYARD_OIDC_SCOPES")])),
        groups_claims=_words(values, "JOBYARD_OIDC_GROUPS_CLAIM"),
        name_claim=values["JOBYARD_OIDC_NAME_CLAIM"],
        session=_span(values, "JOBYARD_OIDC_SESSION", "1m", "7 days"),
        token_lifetime=_span(values, "JOBYARD_OIDC_TOKEN_LIFETIME", "1m", "3650 days"),
    )


def is_safe_url(url: str) -> bool:
    """Whether secrets may be sent there: over TLS, or within this machine."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if not (re.fullmatch(r"[!-~]+", url) and parts.hostname and parts.port != 0) or "@" in parts.netloc:
            return False
        # The HTTP client is stricter about hosts than `urlsplit`.
        if not (_HOST_AND_PORT.fullmatch(parts.netloc) and parts.hostname.encode("idna")):
            return False
        if parts.scheme == "http":
            return parts.hostname == "localhost" or ip_address(parts.hostname).is_loopback
        return parts.scheme == "https"
    return False


def _url(values: Mapping[str, str], name: str) -> str:
    if not is_safe_url(url := values[name]) or "?" in url or "#" in url:
        raise Invalid(f"{name} is malformed: give {_NEEDED[name]}. Only localhost may do without https")
    return url


def _issuer(values: Mapping[str, str]) -> str:
    if "/.well-known/" in (url := _url(values, "JOBYARD_OIDC_ISSUER")):
        raise Invalid(
            "JOBYARD_OIDC_ISSUER is the address of a document: leave out /.well-known/ and the rest"
        )
    return url


def _public_url(values: Mapping[str, str]) -> str:
    parts = urlsplit(_url(values, "JOBYARD_PUBLIC_URL"))
    if parts.path.strip("/"):
        raise Invalid("JOBYARD_PUBLIC_URL has a path: serve the dashboard at the root of its own host name")
    return f"{parts.scheme}://{parts.netloc}"


def _rules(text: str) -> list[GroupRule]:
    try:
        if rules := decode(text, list[GroupRule]):
            return rules
        raise Invalid("it is empty, so nobody could sign in")
    except Invalid as error:
        raise Invalid(f"JOBYARD_OIDC_GROUPS: {error}. Write it like {_EXAMPLE_GROUPS}") from None


def _words(values: Mapping[str, str], name: str) -> list[str]:
    words = values[name].replace(",", " ").split()
    if not words or not all(re.fullmatch(r"[^\"'\[\]]+", word) for word in words):
        raise Invalid(f"{name} is malformed: give names between spaces or commas, like {_DEFAULTS[name]}")
    return words


def _span(values: Mapping[str, str], name: str, least: str, most: str) -> timedelta:
    try:
        span = Duration.parse(values[name])
    except Invalid as error:
        raise Invalid(f"{name}: {error}") from None
    if not Duration.parse(least) <= span <= Duration.parse(most):
        raise Invalid(f"{name} is out of range: give from {least} to {most}")
    return span
