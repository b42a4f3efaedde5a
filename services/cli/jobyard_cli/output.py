"""Tables for people and JSON for programs. Users' text is never markup or control codes here."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import click
import msgspec

from jobyard.durations import in_words


def printable(value: object) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))


def print_json(data: bytes | msgspec.Raw, *, on_one_line: bool = False) -> None:
    """JSON escapes the first 32 control codes. This escapes the others too, and changes no value."""
    text = msgspec.json.format(bytes(data), indent=0 if on_one_line else 2).decode()
    click.echo(
        re.sub(
            r"[^\n -~]", lambda char: char[0] if char[0].isprintable() else json.dumps(char[0])[1:-1], text
        )
    )


def span(seconds: float | None) -> str | None:
    return None if seconds is None else in_words(seconds)


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns that are empty in every row are left out."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[cell(value) for value in row] for row in rows]
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 400
    console.print(Text(title if cells else f"{title}: none", style="bold"))
    if cells:
        shown = [index for index in range(len(columns)) if any(row[index] for row in cells)]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for index in shown:
            table.add_column(columns[index], overflow="fold")
        for row in cells:
            table.add_row(*(Text(row[index]) for index in shown))
        console.print(table)
    console.print()


def print_facts(facts: Mapping[str, object]) -> None:
    """One to a line, leaving out those that are empty."""
    cells = {name.replace("_", " ").capitalize(): cell(value, 2000) for name, value in facts.items()}
    width = max(map(len, cells))
    click.echo("".join(f"{name:{width}}  {text}\n" for name, text in cells.items() if text))


def cell(value: object, most: int = 100) -> str:
    if isinstance(value, datetime):
        local, now = value.astimezone(), datetime.now().astimezone()
        return f"{local:%H:%M:%S}" if local.date() == now.date() else f"{local:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, Mapping):
        return ", ".join(f"{printable(name)}={cell(each, most)}" for name, each in value.items())
    if isinstance(value, list):
        return ", ".join(map(printable, value))
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else printable(value)
    return text if len(text) <= most else f"{text[: most - 1]}…"
