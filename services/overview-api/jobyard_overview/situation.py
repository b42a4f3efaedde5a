"""What the moment adds to a job's row: why it waits, whether it is late, and its status in words."""

from dataclasses import dataclass
from datetime import datetime

from asyncpg import Connection, Record

from jobyard.durations import in_words
from jobyard.messages.settings import SYSTEM
from jobyard.service.catalog import Catalog
from jobyard.service.statements import Statements

sql = Statements(__file__)

_WAITS_FOR = {
    "no_slot": "a free slot",
    "no_server": "a server that has its type: start an executor",
    "unknown": "a person: nobody knows how far it got on its lost server. Retry or cancel it",
}


@dataclass
class Situation:
    now: datetime
    catalogs: dict[str, Catalog]
    servers: list[Record]

    @classmethod
    async def read(cls, connection: Connection, catalogs: dict[str, Catalog]) -> "Situation":
        servers = await sql.servers.rows(connection)
        return cls(await connection.fetchval("SELECT clock_timestamp()"), catalogs, servers)

    def reason(self, job: Record) -> str | None:
        if job["state"] != "waiting" or job["due_at"] is None or job["due_at"] > self.now:
            stored: str | None = job["reason"]
            return stored
        return (
            "no_slot"
            if job["app"] == SYSTEM or any(self._takes(server, job) for server in self.servers)
            else "no_server"
        )

    def queue_seconds(self, job: Record) -> float | None:
        """From when it was due until its latest start, or until now."""
        until = self.now if job["state"] == "waiting" else job["started_at"]
        if not (job["due_at"] and until) or job["due_at"] > until:
            return None
        return _seconds(max(job["due_at"], job["created_at"]), until)

    def run_seconds(self, job: Record) -> float | None:
        """Of its latest attempt, unless it has gone back to waiting since."""
        if (
            job["state"] == "waiting"
            or not job["started_at"]
            or (job["due_at"] or self.now) > job["started_at"]
        ):
            return None
        return _seconds(job["started_at"], job["finished_at"] or self.now)

    def detail(self, job: Record, reason: str | None) -> str:
        if job["state"] == "waiting":
            return self._waiting(job, reason)
        ran = self.run_seconds(job)
        if job["state"] == "running":
            doing = f"Stopping ({job['stop']}) after" if job["stop"] else "Running for"
            return _sentence(f"{doing} {in_words(ran or 0)} on {job['server']}", job["progress_message"])
        when = f"at {_time(job['finished_at'])}" + (f" after {in_words(ran)}" if ran is not None else "")
        if job["state"] == "canceled":
            return _sentence(f"Canceled by {job['cancel']['by']} {when}", job["cancel"]["note"])
        why = {
            "duplicate": f"a duplicate of job {job['duplicate_of']}",
            "deadline": "its deadline passed",
            "overlap": f"the last run, job {job['duplicate_of']}, was unfinished",
            "run_timeout": "it passed its task's run timeout",
            "disabled": job["error"] or "its task was disabled or deleted",
        }
        ending = job["state"].replace("_", " ").capitalize()
        return _sentence(f"{ending} {when}", why.get(reason or "", job["error"]))

    def _waiting(self, job: Record, reason: str | None) -> str:
        if reason == "scheduled":
            return f"Scheduled for {_time(job['due_at'])}"
        if reason == "retry":
            return _sentence(f"Will be tried again at {_time(job['due_at'])}", job["error"])
        waited = self.queue_seconds(job)
        return (
            "Waiting" if waited is None else f"Has waited {in_words(waited)}"
        ) + f" for {_WAITS_FOR[reason or '']}"

    def _takes(self, server: Record, job: Record) -> bool:
        catalog = self.catalogs.get(job["app"])
        if not catalog or server["app"] != job["app"] or server["state"] != "active":
            return False
        return catalog.may_run(
            job["type"], server["release"], server["types"], newest_only=job["newest_only"]
        )


def _seconds(start: datetime, end: datetime) -> float:
    return max((end - start).total_seconds(), 0)


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def _sentence(fact: str, cause: str | None) -> str:
    return f"{fact}: {cause.splitlines()[0][:300]}" if cause else fact
