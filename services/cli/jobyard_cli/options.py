"""The options that several commands take."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click
from msgspec import Raw

from jobyard.errors import Invalid
from jobyard.messages.codec import decode

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


class WithoutRepeats(click.Group):
    """Refuses an option of one value that any of its commands is given twice. click would keep the last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        command: click.Command = self
        rest = list(args)
        while isinstance(command, click.Group) and rest and rest[0] in command.commands:
            command = command.commands[rest.pop(0)]
        given = []
        # The command's own parsing reports these, with its usage.
        with suppress(click.UsageError):
            given = command.make_parser(click.Context(command)).parse_args(rest)[2]
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                raise click.UsageError(f"{option.opts[0]} is given twice, and takes one value")
        return super().parse_args(ctx, args)


def limit_option(default: int) -> Callable[[Any], Any]:
    return click.option(
        "--limit", type=click.IntRange(1), default=default, show_default=True, help="How many rows to show."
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
