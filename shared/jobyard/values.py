"""Arguments and results as JSON: what cannot be carried is refused, never changed."""

import dataclasses
import math
import re
from itertools import accumulate

import msgspec

from jobyard import limits
from jobyard.errors import Invalid, TooLarge
from jobyard.names import unknown

_BYTES = (bytes, bytearray, memoryview)
_encode = msgspec.json.Encoder().encode
_check_json = msgspec.json.Decoder(msgspec.Raw).decode
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^"\[\]{}]++')


def encode_value(value: object, what: str) -> bytes:
    """`value` as JSON within the limits. `what` names it in errors: "the result"."""
    try:
        encoded = _encode(value)
    except RecursionError:
        raise _too_deep(what) from None
    except UnicodeEncodeError:
        raise Invalid(f"{what}: JSON cannot carry text with a lone surrogate") from None
    except (TypeError, ValueError, OverflowError, msgspec.EncodeError) as error:
        raise Invalid(f"{what}: {error}") from None
    check_value(encoded, what)
    try:
        # The text of a `msgspec.Raw` is copied in unchecked, and would break the message that carries it.
        _check_json(encoded)
    except msgspec.DecodeError as error:
        raise Invalid(f"{what}: {error}") from None
    # msgspec writes NaN and infinity as null, so only a value with a null can hide one.
    if b"null" in encoded and not _is_finite(msgspec.to_builtins(value, enc_hook=lambda _: None)):
        raise Invalid(f"{what}: JSON cannot carry NaN or infinity")
    return encoded


def check_value(encoded: bytes, what: str) -> None:
    """Refuses well-formed JSON that is too large, too deep or not UTF-8."""
    if len(encoded) > limits.VALUE_BYTES:
        raise TooLarge(f"{what}: {len(encoded):,} bytes is past the limit of 256 KiB")
    if encoded.count(b"[") + encoded.count(b"{") > limits.VALUE_DEPTH:
        steps = (1 if bracket in b"[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub(b"", encoded))
        if max(accumulate(steps), default=0) > limits.VALUE_DEPTH:
            raise _too_deep(what)
    try:
        encoded.decode()
    except UnicodeDecodeError:
        raise Invalid(f"{what}: the text is not UTF-8") from None


def storable(text: str, most: int) -> str:
    """Error or log text with NUL and lone surrogates escaped, and its middle cut if it is too long."""
    text = text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
    if len(text) <= most:
        return text
    kept = (most - 40) // 2
    return f"{text[:kept]} [… {len(text) - 2 * kept:,} characters cut …] {text[-kept:]}"


def _too_deep(what: str) -> TooLarge:
    return TooLarge(f"{what}: nested deeper than the limit of {limits.VALUE_DEPTH}")


def check_unchanged(sent: object, arrives: object, path: str) -> None:
    """Refuses a value that would reach its handler as something else, though its JSON fits the annotation."""
    if sent == arrives:
        return
    given, read = _members(sent), _members(arrives)
    if given is not None and read is not None:
        if isinstance(sent, dict) and len(given) < len(sent):
            raise Invalid(f"{path}: two of its keys are the same once they are text")
        for name, value in given.items():
            if name in read:
                check_unchanged(value, read[name], f"{path}.{name}")
            elif not isinstance(arrives, dict):
                raise Invalid(f"{path}: {unknown('field', name, read)}")
    elif isinstance(sent, list | tuple) and isinstance(arrives, list | tuple):
        for index, pair in enumerate(zip(sent, arrives, strict=False)):
            check_unchanged(*pair, f"{path}[{index}]")
    elif isinstance(sent, _BYTES) != isinstance(arrives, _BYTES):
        raise Invalid(f"{path}: bytes must be sent as bytes, to a parameter that is annotated as bytes")


def _members(value: object) -> dict[str, object] | None:
    """By their names in JSON, if it is written as an object."""
    if isinstance(value, dict):
        return {str(msgspec.to_builtins(key)): member for key, member in value.items()}
    if isinstance(value, msgspec.Struct):
        config, fields = value.__struct_config__, msgspec.structs.fields(value)
        tag: dict[str, object] = {config.tag_field: config.tag} if config.tag_field else {}
        return tag | {field.encode_name: getattr(value, field.name) for field in fields}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def _is_finite(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, dict):
        return all(map(_is_finite, value.keys())) and all(map(_is_finite, value.values()))
    return all(map(_is_finite, value)) if isinstance(value, list | tuple) else True
