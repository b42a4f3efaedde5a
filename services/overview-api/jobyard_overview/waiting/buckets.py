"""Reads an app's buckets of ready jobs, never more than a fixed number of them or of their jobs."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from asyncpg import Connection, Record

from jobyard_overview.waiting.census import MOST_COUNTED, Kind
from jobyard_overview.waiting.facts import JOB_COLUMNS
from jobyard_server.database.statements import Statements
from jobyard_server.ordering.rotation import BucketKey, Position

_OF_KIND = """app = $app AND state = 'waiting' AND due_at IS NOT NULL
    AND (type, coalesce(queue, ''), slots, priority, newest_only)
        = (k.type, k.queue, k.slots, k.priority, k.newest_only)"""
_AFTER = "coalesce(gate_keys, ''), due_at) > ({}heads.gate_keys, heads.after)"
_OF_ANY_TENANT = "(coalesce(tenant, ''), " + _AFTER.format("heads.tenant, ")
_OF_ONE_TENANT = "coalesce(tenant, '') = k.tenant AND (" + _AFTER.format("")

sql = Statements(
    __file__,
    job=JOB_COLUMNS,
    of_kind=_OF_KIND,
    of_bucket=f"{_OF_KIND} AND (coalesce(tenant, ''), coalesce(gate_keys, '')) = (k.tenant, k.gate_keys)",
    bucket="type, coalesce(queue, ''), slots, priority, newest_only, coalesce(tenant, ''),"
    " coalesce(gate_keys, '')",
    buckets="""ITEMS(
        number integer, type text, queue text, slots integer, priority smallint, newest_only boolean,
        tenant text, gate_keys text, due_at timestamptz, id bigint
    )""",
)

MOST_BUCKETS = 1_000
FOREVER = datetime(9999, 1, 1, tzinfo=UTC)
START: Position = datetime(1900, 1, 1, tzinfo=UTC), 0
_AT_AN_END = 300

KindKey = tuple[Any, ...]
"""What a `Kind` and a `BucketKey` have in common: their first five fields."""


@dataclass
class Heads:
    """The position of the first job of each bucket that was found."""

    positions: dict[BucketKey, Position] = field(default_factory=dict)
    with_more: set[KindKey] = field(default_factory=set)
    """The kinds that may have other buckets."""


class Size(NamedTuple):
    key: BucketKey
    system: bool
    jobs: int
    since: datetime | None
    """When the first of them became due."""
    has_more: bool


@dataclass
class Buckets:
    connection: Connection
    app: str
    now: datetime

    async def due(self, jobs: Mapping[Kind, int], most: int = MOST_BUCKETS) -> Heads:
        """Of these kinds, which have so many due jobs. If it cannot read all, it adds the oldest."""
        by_kind = Counter[KindKey]()
        for kind, count in jobs.items():
            by_kind[kind[:5]] += count
        of_small_kinds, shares = await self._take_small_kinds(by_kind), {}
        for left, (key, count) in enumerate(by_kind.most_common()[::-1]):
            shares[key] = min(count, max(most // (len(by_kind) - left), 1))
            most -= shares[key]
        heads = await self._heads(
            [(*key, "", share) for key, share in shares.items()], _OF_ANY_TENANT, self.now
        )
        heads.positions |= of_small_kinds
        heads.with_more = {key for key in heads.with_more if shares[key] < by_kind[key]}
        if heads.with_more:
            for row in await sql.oldest.rows(self.connection, app=self.app, now=self.now, most=_AT_AN_END):
                if (bucket := BucketKey(*row[:7]))[:5] in heads.with_more:
                    position = row["due_at"], row["id"]
                    heads.positions[bucket] = min(position, heads.positions.get(bucket, position))
        return heads

    async def of_tenants(self, kinds: Collection[Kind], tenants: Collection[str], until: datetime) -> Heads:
        """Those with a job that is due by then."""
        pairs = [(*key, tenant) for key in {kind[:5] for kind in kinds} for tenant in tenants]
        share = max(3 * MOST_BUCKETS // (len(pairs) or 1), 2)
        return await self._heads([(*pair, share) for pair in pairs], _OF_ONE_TENANT, until)

    async def coming(self, most: int) -> dict[BucketKey, Position]:
        """The buckets of the next jobs to become due."""
        rows = await sql.coming.rows(self.connection, app=self.app, now=self.now, most=most)
        return {BucketKey(*row[:7]): (row["due_at"], row["id"]) for row in reversed(rows)}

    async def sizes(self, keys: Collection[BucketKey], *, only_due: bool) -> list[Size]:
        """A bucket is counted up to its share of `MOST_COUNTED`, and of what the small ones leave."""
        depth = MOST_COUNTED // (len(keys) or 1) + 1
        sizes = await self._sizes(list(keys), depth, only_due)
        whole, large = (
            [each for each in sizes if not each.has_more],
            {each.key for each in sizes if each.has_more},
        )
        deeper = (MOST_COUNTED - sum(each.jobs for each in whole)) // (len(large) or 1)
        return whole + await self._sizes(list(large), deeper, only_due) if deeper > 1.5 * depth else sizes

    async def first_jobs(self, starts: Mapping[BucketKey, Position], most: int) -> list[list[Record]]:
        """For each bucket, so many from its position on."""
        found: list[list[Record]] = [[] for _ in starts]
        if starts:
            for row in await sql.first_jobs.rows(self.connection, most=most, **self._columns(starts)):
                found[row["number"]].append(row)
        return found

    async def around(self, keys: Sequence[BucketKey], position: Position, most: int) -> list[Record]:
        columns = self._columns(dict.fromkeys(keys, position))
        rows = await sql.around.rows(self.connection, now=self.now, most=most, **columns)
        return sorted(rows, key=lambda row: row["number"])

    async def _take_small_kinds(self, jobs: Counter[KindKey]) -> dict[BucketKey, Position]:
        """The buckets of the kinds that have few due jobs, which it takes out of `jobs`.

        Those may lie among very many that are not yet due. Most often they are the newest jobs. If not, one
        pass over their types' entries in the index takes half as long as skipping from bucket to bucket.
        """
        positions: dict[BucketKey, Position] = {}
        for statement in (sql.newest, sql.of_types):
            if types := {key[0] for key, count in jobs.items() if count <= _AT_AN_END}:
                rows = await statement.rows(
                    self.connection, app=self.app, now=self.now, types=list(types), most=_AT_AN_END
                )
                found = Counter(row[:5] for row in rows)
                whole = {key for key, count in found.items() if count == jobs[key]}
                for row in sorted(rows, key=lambda row: row[7:]):
                    if row[:5] in whole:
                        positions.setdefault(BucketKey(*row[:7]), row[7:])
                for key in whole:
                    del jobs[key]
        return positions

    async def _heads(self, items: Sequence[tuple[Any, ...]], next_bucket: str, until: datetime) -> Heads:
        heads, found = Heads(), Counter[int]()
        if items:
            numbered = ((number, *item) for number, item in enumerate(items))
            columns = dict(zip(sql.heads.columns, zip(*numbered, strict=True), strict=True))
            statement = sql.heads.filled(next_bucket=next_bucket)
            for number, tenant, keys, due_at, job_id in await statement.rows(
                self.connection, app=self.app, until=until, **columns
            ):
                heads.positions[BucketKey._make((*items[number][:5], tenant, keys))] = due_at, job_id
                found[number] += 1
        heads.with_more = {items[number][:5] for number, count in found.items() if count == items[number][-1]}
        return heads

    async def _sizes(self, keys: list[BucketKey], depth: int, only_due: bool) -> list[Size]:
        if not keys:
            return []
        until, overdue_at = (self.now, self.now) if only_due else (FOREVER, None)
        columns = self._columns(dict.fromkeys(keys, START))
        rows = await sql.sizes.rows(
            self.connection, until=until, overdue_at=overdue_at, most=depth, **columns
        )
        read = Counter[int]()
        for row in rows:
            read[row["number"]] += row["read"]
        return [
            Size(keys[number], system, jobs, since, read[number] == depth)
            for number, system, _, jobs, since in rows
        ]

    def _columns(self, positions: Mapping[BucketKey, Position]) -> dict[str, Any]:
        rows = ((number, *key, *position) for number, (key, position) in enumerate(positions.items()))
        return dict(zip(sql.sizes.columns, zip(*rows, strict=True), strict=True), app=self.app)
