"""What an app's code declares to the settings-service."""

import gzip
import hashlib
import secrets
import zlib
from typing import Annotated, Any

from msgspec import Meta, structs

from jobyard import limits
from jobyard.errors import Invalid, TooLarge
from jobyard.messages.codec import decode, encode
from jobyard.messages.fields import Strict, Text
from jobyard.messages.settings import Kind
from jobyard.names import Name

_MOST_BYTES = 32 * limits.MIB


class Declared(Strict, kw_only=True):
    kind: Kind
    name: Name
    defaults: Annotated[dict[str, Any], Meta(description="The settings that the code gives")] = {}
    args_schema: Annotated[dict[str, Any] | None, Meta(description="A JSON Schema of the arguments")] = None
    aliases: Annotated[list[Name], Meta(description="A type's earlier names, whose jobs it runs too")] = []
    upgrades: Annotated[bool, Meta(description="Whether a type also takes its earlier arguments")] = False


class Declaration(Strict, kw_only=True):
    """One release of an app. It travels gzipped, so that thousands of types fit in one message."""

    release: Annotated[Name, Meta(description="Changes whenever the version or the definitions do")]
    version: Text | None = None
    definitions: list[Declared]
    key: Annotated[Text | None, Meta(description="A repeat with the same one does nothing more")] = None

    @classmethod
    def of(cls, version: str | None, definitions: list[Declared]) -> "Declaration":
        release = hashlib.sha256(encode([version, definitions])).hexdigest()[:12]
        return cls(release=release, version=version, definitions=definitions)

    def type_names(self) -> list[str]:
        """With their aliases. Raises `Invalid` if two types claim one name."""
        owners: dict[str, str] = {}
        for declared in self.definitions:
            if declared.kind != "type" and (declared.aliases or declared.upgrades):
                raise Invalid(f"{declared.kind} {declared.name}: only a type has aliases, or upgrades")
            for name in (declared.name, *declared.aliases) if declared.kind == "type" else ():
                if name in owners:
                    raise Invalid(f'type {declared.name}: "{name}" is a name of type {owners[name]} already')
                owners[name] = declared.name
        return list(owners)

    def pack(self) -> bytes:
        """As one request, with a key of its own."""
        return gzip.compress(encode(structs.replace(self, key=secrets.token_hex(12))))

    @classmethod
    def unpack(cls, data: bytes) -> "Declaration":
        try:
            plain = zlib.decompressobj(wbits=31).decompress(data, _MOST_BYTES)
        except zlib.error as error:
            raise Invalid(f"a declaration must be gzipped JSON: {error}") from None
        if len(plain) == _MOST_BYTES:
            raise TooLarge("the declaration is past the limit of 32 MiB")
        return decode(plain, cls)
