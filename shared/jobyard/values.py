"""Arguments and results as JSON: what cannot be carried is refused, never changed."""

import math
import re
from itertools import accumulate

import msgspec

from jobyard import limits
from jobyard.errors import Invalid, TooLarge

_encode = msgspec.json.Encoder().encode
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
    # msgspec writes NaN and infinity as null, so only a value with a null can hide one.
    if b"null" in encoded and not _is_finite(msgspec.to_builtins(value)):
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


def _is_finite(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, dict):
        return all(map(_is_finite, value.keys())) and all(map(_is_finite, value.values()))
    return all(map(_is_finite, value)) if isinstance(value, list | tuple) else True
