"""Why jobs wait at this moment. A row holds only the reasons that concern its job alone."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from asyncpg import Connection, Record

from jobyard.messages.jobs import JobFilter
from jobyard.messages.settings import SYSTEM
from jobyard.service.catalog import Catalog
from jobyard.service.filters import IN_BLOCKED_LANE, PASSING_REASONS, Where
from jobyard.service.gates import OPEN, SLACK, Gates, Passage, Start, Starts, rate_of
from jobyard.service.statements import Statements

sql = Statements(__file__)

_FACTS = (
    ", app, type, queue, tenant, slots, newest_only, state, reason, due_at,"
    f" reason = 'queue' AND {IN_BLOCKED_LANE} AS in_blocked_lane"
)


@dataclass
class Situation:
    now: datetime
    catalogs: dict[str, Catalog]
    servers: list[Record]
    gates: dict[str, Gates]
    starts: dict[str, Starts]
    """Both only for the apps that have gates."""

    @classmethod
    async def read(cls, connection: Connection, catalogs: dict[str, Catalog]) -> "Situation":
        servers = await sql.servers.rows(connection)
        situation = cls(await connection.fetchval("SELECT clock_timestamp()"), catalogs, servers, {}, {})
        for catalog in catalogs.values():
            if catalog.has_gates:
                await situation._read_gates(connection, catalog)
        return situation

    async def _read_gates(self, connection: Connection, catalog: Catalog) -> None:
        app, starts = catalog.app, Starts()
        since = {
            name: self.now - rate.period - SLACK
            for name in catalog.limits
            if (rate := rate_of(catalog, name))
        }
        for row in await sql.starts.rows(connection, app=app, names=list(since), since=list(since.values())):
            starts.add(Start(*row))
        self.gates[app], self.starts[app] = Gates(catalog, self.now, starts, ()), starts
        for row in await sql.running.rows(connection, app=app):
            self.gates[app].note_running(*row)

    def passage(self, job: Any) -> Passage:
        gates = self.gates.get(job["app"])
        return gates.for_tenant(job["type"], job["queue"], job["tenant"] or "") if gates else OPEN

    def reason(self, job: Record) -> str | None:
        stored: str | None = job["reason"]
        if job["state"] != "waiting" or stored == "unknown":
            return stored
        if (passage := self.passage(job)).reason == "paused":
            return "paused"
        if stored == "queue" and job["in_blocked_lane"]:
            return "blocked"
        if job["due_at"] is None or job["due_at"] > self.now:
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

    async def matching(
        self, connection: Connection, where: Where, wanted: JobFilter, order: str, most: int | None = None
    ) -> AsyncIterator[int]:
        """The ids of the jobs that match both, read a few at a time within the connection's transaction."""
        where, by_reason = where.matching(wanted), wanted.reason in PASSING_REASONS
        if wanted.reason == "paused":
            paused = [each.name for catalog in self.catalogs.values() for each in catalog if each.pause]
            where.add("paused OR type = ANY ($paused) OR queue = ANY ($paused)", paused=paused)
        limit = f" LIMIT {most:d}" if most and not by_reason else ""
        statement = sql.matching.filled(
            where=str(where), facts=_FACTS if by_reason else "", order=order + limit
        )
        async for row in statement.stream(connection, 2_000, **where.values):
            if not by_reason or self.reason(row) == wanted.reason:
                yield row["id"]
                if most and not (most := most - 1):
                    return
