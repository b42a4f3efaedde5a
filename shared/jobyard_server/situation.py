"""Why jobs wait at this moment. A row holds only the reasons that concern its job alone."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from asyncpg import Connection, Record

from jobyard.messages.jobs import JobFilter
from jobyard.messages.settings import SYSTEM
from jobyard_server.back_offs import read_back_offs
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.statements import Statements
from jobyard_server.filters import IN_BLOCKED_LANE, PASSING_REASONS, Where
from jobyard_server.limits.gates import OPEN, SLACK, BackOff, Gates, Passage, Start
from jobyard_server.limits.kinds import Gate, GateKey, gates_of, has_gates, rate_key, rate_of

sql = Statements(__file__)

GATED_TENANT = "CASE WHEN type = ANY ($gated_types) OR tenant = ANY ($gated_tenants) THEN tenant END"
"""A job's tenant, if its gates depend on that. `Situation.gated` gives the parameters."""

# All that `Situation.reason` reads of a job, in the order of the columns of the statement `kinds`.
_KIND = (
    f"app, type, queue, {GATED_TENANT}, gate_keys, slots, newest_only, reason,"
    f" CASE WHEN due_at <= $moment THEN $moment END, reason = 'queue' AND {IN_BLOCKED_LANE}"
)


@dataclass
class Situation:
    now: datetime
    catalogs: dict[str, Catalog]
    servers: list[Record]
    gates: dict[str, Gates]
    """Only for the apps that have gates."""
    _starts_read: set[tuple[str, GateKey]] = field(default_factory=set)

    @classmethod
    async def read(cls, connection: Connection, catalogs: dict[str, Catalog]) -> "Situation":
        servers = await sql.servers.rows(connection)
        situation = cls(await connection.fetchval("SELECT clock_timestamp()"), catalogs, servers, {})
        back_offs = await read_back_offs(connection, catalogs)
        for app, catalog in catalogs.items():
            if has_gates(catalog) or app in back_offs:
                await situation._read_gates(connection, catalog, back_offs.get(app, {}))
        return situation

    async def _read_gates(
        self, connection: Connection, catalog: Catalog, back_offs: dict[GateKey, BackOff]
    ) -> None:
        app = catalog.app
        gates = self.gates[app] = Gates(catalog, self.now)
        gates.back_offs, gates.exist = back_offs, True
        shared = {
            name: self.now - rate.period - SLACK
            for name in catalog.limits
            if (rate := rate_of(catalog, name, None))
            and rate_key(catalog, name, "", "").split == (None, None)
        }
        if shared:
            for row in await sql.shared_starts.over(connection, list(shared.items()), app=app):
                gates.add_start(Start(*row))
        for type, tenant, keys, jobs in await sql.running.rows(connection, app=app):
            gates.add_running(gates.of(type, None, tenant, keys), jobs)

    async def read_starts(self, connection: Connection, jobs: Iterable[Any]) -> None:
        """Those under these jobs' rate limits for each tenant or key, of which there can be very many.

        Until it has been called for a job, such a limit seems to be unused.
        """
        if not any(self.catalogs[app].limits for app in self.gates):
            return
        # By period too, since a tenant's own rate may have another than the limit's.
        unread: defaultdict[tuple[str, str, timedelta], set[GateKey]] = defaultdict(set)
        for job in jobs:
            for key, _, period, _ in self.gates_of(job):
                is_split = key.kind == "rate" and key.split != (None, None)
                if period and is_split and (job["app"], key) not in self._starts_read:
                    self._starts_read.add((job["app"], key))
                    unread[job["app"], key.name, period].add(key)
        for (app, name, period), wanted in unread.items():
            tenants, keys = {key.tenant for key in wanted}, {key.key for key in wanted}
            rows = await sql.split_starts.rows(
                connection,
                app=app,
                name=name,
                since=self.now - period - SLACK,
                tenants=None if None in tenants else list(tenants),
                keys=None if None in keys else list(keys),
            )
            for start in sorted((Start(name, *row) for row in rows), key=lambda start: start.at):
                if rate_key(self.catalogs[app], *start[:3]) in wanted:
                    self.gates[app].add_start(start)

    def gates_of(self, job: Any) -> list[Gate]:
        gates = self.gates.get(job["app"])
        return gates.of(*_at_gates(job)) if gates else []

    def passage(self, job: Any) -> Passage:
        gates = self.gates.get(job["app"])
        return gates.passage(*_at_gates(job)) if gates else OPEN

    def reason(self, job: Record) -> str | None:
        stored: str | None = job["reason"]
        if job["state"] != "waiting" or stored == "unknown":
            return stored
        if (passage := self.passage(job)).reason == "paused":
            return "paused"
        if stored == "queue" and job["in_blocked_lane"]:
            return "blocked"
        # With no stored reason it was due when it began to wait, though the clock may have been set back.
        if job["due_at"] is None or (stored and job["due_at"] > self.now):
            return stored
        if not passage.room:
            return passage.reason
        return (
            "no_slot"
            if job["app"] == SYSTEM or any(self.takes(each, job) for each in self.servers)
            else "no_server"
        )

    def takes(self, server: Record, job: Any) -> bool:
        catalog = self.catalogs.get(job["app"])
        if (
            not catalog
            or (server["app"], server["state"]) != (job["app"], "active")
            or server["slots"] < job["slots"]
        ):
            return False
        return catalog.may_run(
            job["type"], server["release"], server["types"], newest_only=job["newest_only"]
        )

    async def narrowed(self, connection: Connection, where: Where, wanted: JobFilter) -> Where:
        """To the jobs that also match the filter at this moment."""
        catalogs = [each for app, each in self.catalogs.items() if wanted.app in (None, app)]
        aliases = {alias for each in catalogs for alias in each.aliases_of(wanted.type or "")}
        where = where.matching(wanted, aliases)
        if aliases and not wanted.app:
            # In another app, the same name may be that of an unrelated type.
            names = [
                f"{each.app}.{alias}" for each in catalogs for alias in each.aliases_of(wanted.type or "")
            ]
            where.add("type = $type OR app || '.' || type = ANY ($aliases)", type=wanted.type, aliases=names)
        if wanted.task:
            where.one_of(
                "task_id", [each.tasks[wanted.task].id for each in catalogs if wanted.task in each.tasks]
            )
        if wanted.type and not wanted.app:
            # The index of types leads with the app.
            where.one_of("app", [each.app for each in catalogs if wanted.type in each.types])
        if wanted.reason == "paused":
            paused = [each.name for catalog in catalogs for each in catalog if each.pause]
            paused += [each.name for catalog in catalogs for each in catalog.tenants.values() if each.pause]
            where.add(
                "paused OR type = ANY ($paused) OR queue = ANY ($paused) OR tenant = ANY ($paused)",
                paused=paused,
            )
        if wanted.reason in PASSING_REASONS:
            await self._keep_kinds_that_wait_for(connection, where, wanted.reason)
        return where

    async def matching(
        self, connection: Connection, where: Where, wanted: JobFilter, order: str, most: int | None = None
    ) -> AsyncIterator[int]:
        """The ids of the jobs that match both, read a few at a time within the connection's transaction."""
        where = await self.narrowed(connection, where, wanted)
        statement = sql.matching.filled(where=str(where), order=order)
        async for row in statement.stream(connection, 2_000, most=most, **where.values):
            yield row["id"]

    async def _keep_kinds_that_wait_for(self, connection: Connection, where: Where, reason: str) -> None:
        """Jobs that are alike in all that `reason` reads wait for the same, so one of each kind is asked."""
        values = {"moment": self.now, **self.gated()}
        kinds = await sql.kinds.filled(where=str(where), kind=_KIND).rows(
            connection, **where.values, **values
        )
        await self.read_starts(connection, kinds)
        kept = {kind["name"]: kind["type"] for kind in kinds if self.reason(kind) == reason}
        types = set(kept.values())
        where.add("type = ANY ($kept_types)" if types else "false", kept_types=list(types))
        if any(kind["type"] in types and kind["name"] not in kept for kind in kinds):
            where.add(f"ROW({_KIND})::text = ANY ($kinds)", kinds=list(kept), **values)

    def gated(self) -> dict[str, list[str]]:
        """The types with gates for each tenant, and the tenants that may have gates of their own."""
        catalogs = [self.catalogs[app] for app in self.gates]
        return {
            "gated_types": [
                type
                for catalog in catalogs
                for type in catalog.types
                if any(gate.key.tenant is not None for gate in gates_of(catalog, type, None, "", ""))
            ],
            "gated_tenants": [
                name
                for catalog in catalogs
                for name, each in catalog.tenants.items()
                if each.pause or "type" in each.overrides
            ],
        }


def _at_gates(job: Any) -> tuple[str, str | None, str, str]:
    return job["type"], job["queue"], job["tenant"] or "", job["gate_keys"] or ""
