"""Finds a person's name and groups among a provider's claims."""

from collections.abc import Mapping
from typing import Any

from jobyard import limits
from jobyard.errors import Forbidden
from jobyard.messages.tokens import PERSON_PREFIX, Person
from jobyard.names import counted, quoted
from jobyard_overview.sso.settings import SsoSettings

Claims = Mapping[str, Any]

_GROUPS_SHOWN = 5


def lacks_any(claims: Claims, settings: SsoSettings) -> bool:
    names = [settings.name_claim, *settings.groups_claims]
    if "email" in names:
        names.append("email_verified")
    return any(_claim(claims, name) is None for name in names)


def person_in(sources: list[Claims], settings: SsoSettings) -> Person:
    """Each claim comes from the first source that has it. Raises `Forbidden` unless a group is mapped."""
    name = _first(sources, settings.name_claim)
    if not (isinstance(name, str) and _is_text(PERSON_PREFIX + name) and name.strip()):
        raise Forbidden(
            f"the provider sent no name in the claim {quoted(settings.name_claim)}. An admin can have it"
            " sent, or choose another claim with JOBYARD_OIDC_NAME_CLAIM"
        )
    groups = [group for claim in settings.groups_claims for group in _groups(sources, claim)]
    if not (mapped := sorted({rule.group for rule in settings.rules}.intersection(groups))):
        raise Forbidden(f"you have no access to Jobyard as {quoted(name)}. {_why(groups, sources, settings)}")
    subject = sources[0]["sub"]
    return Person(
        name=PERSON_PREFIX + name, subject=subject if _is_text(subject) else quoted(subject), groups=mapped
    )


def _why(groups: list[str], sources: list[Claims], settings: SsoSettings) -> str:
    if groups:
        shown = ", ".join(map(quoted, groups[:_GROUPS_SHOWN]))
        if more := len(groups[_GROUPS_SHOWN:]):
            shown += f" and {counted(more, 'other')}"
        return f"None of your groups ({shown}) gives any. Ask an admin to add you to one that does"
    # Entra ID sends one of these in place of more than 200 groups.
    if sources[0].get("hasgroups") or _claim(sources[0], "_claim_names.groups"):
        return (
            "You are in more groups than the provider will list. An admin can have it send only the groups"
            " that are assigned to Jobyard"
        )
    return (
        f"The provider sent no groups in {', '.join(map(quoted, settings.groups_claims))}. Ask an admin to"
        " add you to a group, or to check JOBYARD_OIDC_GROUPS_CLAIM and JOBYARD_OIDC_SCOPES"
    )


def _groups(sources: list[Claims], claim: str) -> list[str]:
    value = _first(sources, claim)
    groups: list[Any] = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(group, str) for group in groups):
        raise Forbidden(
            f"the claim {quoted(claim)} is neither text nor a list of texts. An admin can name the part"
            " that holds the groups in JOBYARD_OIDC_GROUPS_CLAIM, like realm_access.roles"
        )
    return groups


def _first(sources: list[Claims], name: str) -> object:
    value = next((found for claims in sources if (found := _claim(claims, name)) is not None), None)
    if name == "email" and value:
        _check_verified(value, sources)
    return value


def _check_verified(address: object, sources: list[Claims]) -> None:
    """At many providers, people can type in anybody's address. Some send the flag as text."""
    flags = [each.get("email_verified") for each in sources if each.get("email") == address]
    if not (given := [flag for flag in flags if flag is not None]):
        raise Forbidden(
            f"the provider does not say whether it has verified the address {quoted(address)}. An admin can"
            " have it send the claim email_verified, or use another claim than email in"
            " JOBYARD_OIDC_NAME_CLAIM and JOBYARD_OIDC_GROUPS_CLAIM"
        )
    if not all(flag in (True, "true") for flag in given):
        raise Forbidden(
            f"the provider has not verified the address {quoted(address)}. Verify it there, and sign in again"
        )


def _claim(claims: object, name: str) -> object:
    """A dot leads into an object, or is part of a name, as in `https://example.com/roles`."""
    if not isinstance(claims, Mapping):
        return None
    if name in claims:
        return claims[name]
    inside = (_claim(claims[key], name[len(key) + 1 :]) for key in claims if name.startswith(f"{key}."))
    return next((found for found in inside if found is not None), None)


def _is_text(text: str) -> bool:
    return text.isprintable() and len(text) <= limits.TEXT_CHARS
