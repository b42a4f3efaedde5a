"""Adds up stored counts, and reads percentiles from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import ceil
from typing import Any, Literal

from jobyard.messages.figures import Percentiles
from jobyard_overview.figures.selection import Selection
from jobyard_server.database.planner import avoiding
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

Key = Literal["app, name", "tenant", "start", "name, start"]
"""The columns by which counts are added up. `start` is that of the selection's period."""


@dataclass
class Sums:
    bins: defaultdict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    """For each measure of the table `figures`, the count in each bin."""

    @classmethod
    def of(cls, parts: Iterable["Sums"]) -> "Sums":
        whole = cls()
        for part in parts:
            for measure, counts in part.bins.items():
                whole.bins[measure].update(counts)
        return whole

    def count(self, measure: str) -> int:
        return self.bins[measure].total()

    def as_ended(self) -> dict[str, Any]:
        """The fields of `Ended`."""
        completed, failed = self.count("r"), self.count("f")
        return {
            "completed": completed,
            "failed": failed,
            "retries": self.count("t"),
            "failure_rate": failed / (completed + failed) if completed + failed else None,
            "wait": percentiles(self.bins["w"]),
            "run": percentiles(self.bins["r"]),
        }


def percentiles(bins: Counter[int]) -> Percentiles | None:
    """By nearest rank, so each is the time of a real job, as closely as `jobyard.bin_of` kept it."""
    total, seen, found = bins.total(), 0, list[float]()
    ranks = [ceil(total * percent / 100) for percent in (50, 95)]
    for number in sorted(bins):
        seen += bins[number]
        while len(found) < len(ranks) and ranks[len(found)] <= seen:
            found.append(float(f"{1.1**number / 1000:.3g}"))
    return Percentiles(*found) if found else None


async def sums_by(
    selection: Selection, key: Key, names: list[str], *, of_errors: bool = False
) -> defaultdict[tuple[Any, ...], Sums]:
    """`names` are those of types, or the ids of error groups."""
    where = selection.of_apps()
    # PostgreSQL takes each array to hold ten counts, and would sort them all where hashing is far quicker.
    async with avoiding(selection.connection, "sort"):
        rows = await sql.sums.filled(key=key, where=str(where)).rows(
            selection.connection,
            tenants=[""] if selection.tenants is None else selection.tenants,
            names=names,
            of_errors=of_errors,
            since=selection.since,
            period=selection.period,
            **where.values,
        )
    found = defaultdict[tuple[Any, ...], Sums](Sums)
    for *values, measure, bins, counts in rows:
        found[tuple(values)].bins[measure] = Counter(dict(zip(bins, counts, strict=True)))
    return found
