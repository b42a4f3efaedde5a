"""The mail addresses that Jobyard sends to: plain ones, which mean the same in a header and an envelope."""

import re

from jobyard.errors import Invalid
from jobyard.names import quoted

MOST_RECIPIENTS = 50

_ATOM = r"[A-Za-z0-9#$&'*+/=^_`{|}~-]+"
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
# Without "?" there is no encoded word to be decoded, and without "%" and "!" no route through another host.
_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})*")


def is_address(text: str) -> bool:
    return len(text) <= 254 and _ADDRESS.fullmatch(text) is not None


def check_address(field: str, text: str) -> str:
    if not is_address(text):
        raise Invalid(
            f'{field}: {quoted(text)} is not a mail address: write one like "ops@example.com", in ASCII'
        )
    return text


def distinct(addresses: list[str]) -> list[str]:
    """In order, and without those that differ only in case from another."""
    return list({address.lower(): address for address in addresses}.values())
