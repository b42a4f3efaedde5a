"""What a person's groups allow.

A call has one role, one set of apps and one set of tenants. Grants are merged only where that adds nothing
to them. A person who is left with several works under one at a time.
"""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Annotated

from msgspec import Meta

from jobyard.messages.fields import Strict, Text
from jobyard.messages.tokens import Role
from jobyard.names import Name

_INCLUDES: dict[Role, set[Role]] = {
    "admin": {"admin", "operator", "viewer", "user"},
    "operator": {"operator", "viewer", "user"},
    "viewer": {"viewer"},
    "user": {"user"},
}

Names = frozenset[str] | None
"""None is all."""


class GroupRule(Strict, kw_only=True):
    """One entry of JOBYARD_OIDC_GROUPS."""

    group: Text
    role: Role
    apps: Annotated[list[Name], Meta(min_length=1, max_length=1000)] | None = None
    tenants: Annotated[list[Text], Meta(min_length=1, max_length=1000)] | None = None


@dataclass(frozen=True)
class Grant:
    role: Role
    apps: Names
    tenants: Names

    @property
    def key(self) -> str:
        """Names it in a browser's cookie."""
        parts = self.role, listed(self.apps), listed(self.tenants)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    def includes(self, other: "Grant") -> bool:
        return (
            other.role in _INCLUDES[self.role]
            and _union(self.apps, other.apps) == self.apps
            and _union(self.tenants, other.tenants) == self.tenants
        )


def listed(names: Names) -> list[str] | None:
    return None if names is None else sorted(names)


def grants_of(groups: Collection[str], rules: Iterable[GroupRule]) -> list[Grant]:
    """The highest role comes first."""
    grants = [
        Grant(rule.role, _names(rule.apps), _names(rule.tenants)) for rule in rules if rule.group in groups
    ]
    while _merge_two(grants):
        pass
    return sorted(grants, key=lambda grant: list(_INCLUDES).index(grant.role))


def _merge_two(grants: list[Grant]) -> bool:
    for kept, dropped in permutations(range(len(grants)), 2):
        if merged := _merged(grants[kept], grants[dropped]):
            grants[kept] = merged
            del grants[dropped]
            return True
    return False


def _merged(one: Grant, other: Grant) -> Grant | None:
    if one.includes(other):
        return one
    if one.role == other.role and (one.apps == other.apps or one.tenants == other.tenants):
        return replace(one, apps=_union(one.apps, other.apps), tenants=_union(one.tenants, other.tenants))
    return None


def _names(names: list[str] | None) -> Names:
    return None if names is None else frozenset(names)


def _union(one: Names, other: Names) -> Names:
    return None if one is None or other is None else one | other
