"""The limits of arguments and results as JSON, and of the text that is stored with them."""

import re
from decimal import Decimal
from itertools import accumulate

import msgspec

from jobyard import limits
from jobyard.errors import Invalid, TooLarge

ROUNDED = "a float cannot hold all the digits of this integer"

_encode = msgspec.json.Encoder().encode
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^"\[\]{}]++')


def encode_json(plain: object, what: str) -> bytes:
    """Plain values as JSON within the limits. `what` names them in errors: "the result"."""
    try:
        encoded = _encode(plain)
    except ValueError as error:
        # Looking into each member would slow down all values, so the one at fault is looked for only now.
        for name, member in plain.items() if isinstance(plain, dict) else ():
            encode_json(member, f"{what}: {storable(name, 80)}")
        cause = "JSON cannot carry text with a lone surrogate" if isinstance(error, UnicodeError) else error
        raise Invalid(f"{what}: {cause}") from None
    check_value(encoded, what)
    return encoded


def is_exact_as_float(number: int | float | Decimal) -> bool:
    """False for an integer that a float would round.

    JavaScript and PostgreSQL write a large float as its shortest digits and then zeros, which loses nothing.
    """
    if isinstance(number, float) or -(2**53) <= number <= 2**53:
        return True
    return number in (rounded := float(Decimal(number)), Decimal(repr(rounded)))


def check_value(encoded: bytes, what: str) -> None:
    """Refuses well-formed JSON that is too large, too deep or not UTF-8."""
    if len(encoded) > limits.VALUE_BYTES:
        raise TooLarge(f"{what}: {len(encoded):,} bytes is past the limit of 256 KiB")
    if encoded.count(b"[") + encoded.count(b"{") > limits.VALUE_DEPTH:
        steps = (1 if bracket in b"[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub(b"", encoded))
        if max(accumulate(steps), default=0) > limits.VALUE_DEPTH:
            raise too_deep(what)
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


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except BaseException:
        return "(its message cannot be shown)"


def too_deep(what: str) -> TooLarge:
    return TooLarge(f"{what}: nested deeper than the limit of {limits.VALUE_DEPTH}")
