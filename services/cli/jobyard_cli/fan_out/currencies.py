"""Amounts of money as spreadsheets write them: `$20.00`, `20,00 €`, `(EUR 20)`."""

import re

from jobyard.errors import Invalid

# Codes are listed, because any three letters could also be a unit, such as PCS.
_CODES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES KRW MAD"
    " MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RON RSD RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"
)
_CURRENCY = re.compile(
    rf"\s*([A-Z]{{0,3}}[$£¥฿\u20a0-\u20c0￥]|{_CODES.replace(' ', '|')}|kr\.?|Fr\.|zł|Kč|Ft|lei|Rs\.?|Rp)\s*"
)
_SIGNS = "()+-\u2212 "
_SMALL_UNITS = re.compile(r"(^|_)(cents?|pence|minor)($|_)")


class Currencies:
    """Takes the currency off the numbers of one file, as long as each column has only one."""

    def __init__(self) -> None:
        self._of_parameter: dict[str, str] = {}

    def number_in(self, text: str, parameter: str) -> str:
        if len(text) > 100 or not (found := _CURRENCY.search(text)):
            return text
        before, currency, after = text[: found.start()], found[1], text[found.end() :]
        if before.strip(_SIGNS) and after.strip(_SIGNS):
            return text
        if _SMALL_UNITS.search(parameter.lower()):
            raise Invalid(f"is an amount in {currency}, but the parameter counts hundredths: write those")
        if (first := self._of_parameter.setdefault(parameter, currency)) != currency:
            raise Invalid(f"is in {currency}, and a cell above in {first}: give the currency its own column")
        # The accounting format writes zero as a dash.
        return "0" if before + after == "-" else before + after
