"""A job's keys under the limits that have a `key_field`, as one text: `crawl=1f3a… fetch=9c0d…`.

A key is a digest of the argument, so any value will do, and none is stored outside the job.
A flow that will wake from a wait has one more word there, which lets it past rate limits.
"""

import hashlib

from msgspec import Raw, json

from jobyard_server.catalog.catalog import Catalog

_WAKES = " wakes"


def gate_keys_of(catalog: Catalog, type: str, args: bytes | Raw) -> str | None:
    names = catalog.types[type].settings.limits if type in catalog.types else ()
    fields = {name: catalog.limits[name].settings.key_field for name in names if name in catalog.limits}
    if not any(fields.values()):
        return None
    given = json.decode(args, type=dict[str, Raw])
    return " ".join(f"{name}={_digest(given.get(field))}" for name, field in fields.items() if field)


def marked(gate_keys: str | None, *, wakes: bool) -> str | None:
    return (gate_keys or "").removesuffix(_WAKES) + _WAKES * wakes or None


def is_waking(gate_keys: str) -> bool:
    return gate_keys.endswith(_WAKES)


def key_under(limit: str, gate_keys: str) -> str:
    """Jobs that were enqueued before the limit had its `key_field` share the empty key."""
    return f" {gate_keys}".partition(f" {limit}=")[2].partition(" ")[0]


def _digest(value: Raw | None) -> str:
    """Text is the same however JSON spells it, and a number is the same as its digits."""
    text = bytes(value or b"null")
    plain = json.decode(text).encode() if text.startswith(b'"') else json.format(text, indent=-1)
    return hashlib.blake2b(plain, digest_size=8).hexdigest()
