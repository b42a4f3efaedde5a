"""What an app's code declares to the settings-service."""

import gzip
import hashlib
import zlib
from typing import Annotated, Any

from msgspec import Meta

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


class Declaration(Strict, kw_only=True):
    """One release of an app. It travels gzipped, so that thousands of types fit in one message."""

    release: Annotated[Name, Meta(description="Changes whenever anything else here does")]
    version: Text | None = None
    definitions: list[Declared]

    @classmethod
    def of(cls, version: str | None, definitions: list[Declared]) -> "Declaration":
        release = hashlib.sha256(encode([version, definitions])).hexdigest()[:12]
        return cls(release=release, version=version, definitions=definitions)

    def pack(self) -> bytes:
        return gzip.compress(encode(self))

    @classmethod
    def unpack(cls, data: bytes) -> "Declaration":
        try:
            plain = zlib.decompressobj(wbits=31).decompress(data, _MOST_BYTES)
        except zlib.error as error:
            raise Invalid(f"a declaration must be gzipped JSON: {error}") from None
        if len(plain) == _MOST_BYTES:
            raise TooLarge("the declaration is past the limit of 32 MiB")
        return decode(plain, cls)
