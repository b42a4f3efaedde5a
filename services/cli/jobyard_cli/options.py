"""The options that several commands take."""

import os
from collections.abc import Callable
from typing import Any

import click
from msgspec import Raw

from jobyard.errors import Invalid
from jobyard.messages.codec import decode

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def limit_option(default: int) -> Callable[[Any], Any]:
    return click.option(
        "--limit", type=click.IntRange(1), default=default, show_default=True, help="Most rows."
    )


def taking(options: list[Any]) -> Callable[[Any], Any]:
    """A decorator that adds all of these options, in their order."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def json_object(option: str, text: str) -> dict[str, Raw]:
    try:
        return decode(os.fsencode(text), dict[str, Raw])
    except Invalid as error:
        raise Invalid(f"{option}: {error}") from None
