"""Checks a job's arguments, or a signal's value, against the schema that its handler declared."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from typing import Any
from uuid import UUID

import msgspec
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from referencing import Registry

from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.messages.jobs import NewJob
from jobyard.values import ROUNDED, is_exact_as_float
from jobyard.zones import read_with_zone
from jobyard_overview.argument_errors import WordedError, in_words

_READ_AS = {
    "date-time": datetime,
    "date": date,
    "time": time,
    "partial-time": time,
    "duration": timedelta,
    "uuid": UUID,
    "decimal": Decimal,
    "base64": bytes,
}

_check_type: Callable[..., Iterator[ValidationError]] = Draft202012Validator.VALIDATORS["type"]


def _readable(_: Validator, spelling: str, value: object, __: object) -> Iterator[ValidationError]:
    """Asks the library that will read the value, so that the door and the handler agree."""
    if isinstance(value, str) and spelling in _READ_AS:
        try:
            if not (spelling == "date-time" and read_with_zone(value)):
                msgspec.convert(value, _READ_AS[spelling])
        except (msgspec.ValidationError, Invalid) as error:
            yield WordedError(str(error))


def _of_type(validator: Validator, wanted: object, value: object, schema: Any) -> Iterator[ValidationError]:
    if wanted == "number" and type(value) is int and not is_exact_as_float(value):
        yield WordedError(ROUNDED)
    # A Decimal is written as text, and is also read from a number.
    yield from _check_type(
        validator, ["string", "number"] if schema.get("format") == "decimal" else wanted, value, schema
    )


def _multiple_of(_: Validator, step: float, value: object, __: object) -> Iterator[ValidationError]:
    """By the digits, since as floats 19.99 is no multiple of 0.01."""
    if type(value) in (int, float) and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError("not a multiple")


_Arguments: Any = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {"format": _readable, "contentEncoding": _readable, "type": _of_type, "multipleOf": _multiple_of},
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int),
)


@lru_cache(maxsize=1024)
def _validator(schema: bytes | str) -> Any:
    # With a registry of its own, it never fetches a reference.
    return _Arguments(msgspec.json.decode(schema), registry=Registry())


def check_arguments(job: NewJob, schema: bytes | None, earlier_schemas: Sequence[str] = ()) -> None:
    """Arguments that fit an earlier schema pass too, since the handler upgrades those."""
    job.check_args()
    args = decode(job.args, dict[str, Any])
    errors = list(islice(_validator(schema).iter_errors(args), 20)) if schema else []
    if not errors or any(_validator(each).is_valid(args) for each in earlier_schemas):
        return
    raise Invalid(f"the arguments of {job.type}: {_worded(errors, 'argument')}")


def check_signal_value(value: msgspec.Raw, schema: bytes) -> None:
    [parsed] = decode(b"[%b]" % bytes(value), list[Any])
    try:
        errors = list(islice(_validator(schema).iter_errors(parsed), 20))
    except Exception:
        # Any executor may have written the schema. If it is broken, the handler judges the value.
        return
    if errors:
        raise Invalid(f"value: {_worded(errors, 'field')}")


def _worded(errors: list[ValidationError], noun: str) -> str:
    # A misspelt name also leaves a required one missing, and is the better thing to be told.
    error = next((each for each in errors if each.validator == "additionalProperties"), None) or best_match(
        errors
    )
    cause = in_words(error, noun)
    where = ".".join(map(str, error.absolute_path))
    return f"{where}: {cause}" if where else cause
