"""A measurement whose figures are saved, so that the summary can be made from several runs of the command."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Generic

import click
import msgspec

from tests.benchmarks.plan import Plan
from tests.benchmarks.results import Result
from tests.benchmarks.rounds import Figure


@dataclass(frozen=True)
class Saved(Generic[Figure]):
    at: datetime
    machine: str
    figures: Figure


@dataclass(frozen=True)
class Row(Generic[Figure]):
    name: str
    shape: Any
    """The type of its figures."""
    measure: Callable[[Plan, str], Awaitable[Figure]]
    report: Callable[[Figure], str]
    results: Callable[[Figure], list[Result]]

    def save(self, folder: Path, saved: Saved[Figure]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.name}.json").write_bytes(msgspec.json.format(msgspec.json.encode(saved)))

    def load(self, folder: Path) -> Saved[Figure] | None:
        path = folder / f"{self.name}.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=Saved[self.shape]) if path.exists() else None
        except msgspec.DecodeError as error:
            raise click.ClickException(f"{path} is unreadable ({error}): measure that row again") from None
