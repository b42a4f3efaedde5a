"""What must end before what, among the jobs that handlers await."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from jobyard_server.catalog.catalog import Catalog
from jobyard_server.limits.kinds import GateKey, gates_of

T = TypeVar("T")


class StoredWait(NamedTuple):
    """Times are in seconds, by PostgreSQL's clock."""

    job_id: int
    token: int
    awaited: int
    server_id: str
    since: float
    reported_at: float


class Limit(NamedTuple):
    """A concurrency limit, for one tenant or key if it is split so."""

    app: str
    key: GateKey
    most: int


Node = int | Limit
"""A job, or a limit under which a job needs a slot."""


class Graph:
    """It holds the jobs that have been read. A job that it lacks, ended or not, waits for nothing."""

    def __init__(self, waits: Iterable[StoredWait], catalogs: Mapping[str, Catalog]) -> None:
        self.jobs: dict[Node, Any] = {}
        self._catalogs = catalogs
        self._reported: defaultdict[int, list[StoredWait]] = defaultdict(list)
        for wait in waits:
            self._reported[wait.job_id].append(wait)
        self._asked_for: set[int] = set()
        self._holders: defaultdict[Limit, list[int]] = defaultdict(list)
        """The waiting handlers that have slots under each limit."""

    def unread(self, ids: Iterable[int]) -> list[int]:
        """Those of these jobs, and of the jobs that they await in turn, that have yet to be read."""

        def awaited(job_id: int) -> list[int]:
            return [wait.awaited for wait in self._reported.get(job_id, ())]

        unread = [job_id for job_id, _ in walk(ids, awaited) if job_id not in self._asked_for]
        self._asked_for.update(unread)
        return unread

    def add(self, jobs: Iterable[Any]) -> list[int]:
        """Returns the jobs to read next. Those that dependencies and lanes lead to must be among these."""
        new = {job["id"]: job for job in jobs if job["id"] not in self.jobs}
        self.jobs |= new
        self._asked_for.update(new)
        for job in new.values():
            for limit in self._limits_of(job) if self.waits_of(job["id"]) else ():
                self._holders[limit].append(job["id"])
        # Any waiting handler may have a slot that one of these needs.
        is_limited = any(job["state"] == "waiting" and self._limits_of(job) for job in new.values())
        return self.unread(self._reported if is_limited else new)

    def waits_of(self, job_id: int) -> list[StoredWait]:
        """Only those of the job's current attempt, unless that has been lost or told to stop."""
        job = self.jobs.get(job_id)
        if not job or job["state"] == "waiting" or job["stop"]:
            return []
        return [wait for wait in self._reported.get(job_id, ()) if wait.token == job["token"]]

    def blockers(self, node: Node) -> list[Node]:
        """What it waits for. A limit counts only if waiting handlers have all of its slots."""
        if isinstance(node, Limit):
            return list(self._holders[node])
        job = self.jobs.get(node)
        if not job or job["state"] != "waiting":
            return list(dict.fromkeys(wait.awaited for wait in self.waits_of(node)))
        filled = [limit for limit in self._limits_of(job) if len(self._holders[limit]) >= limit.most]
        return list(dict.fromkeys([*job["after"], *filled]))

    def ends_needed(self, node: Node) -> int:
        """How many of its blockers must end before it can go on."""
        return len(self.blockers(node)) - (node.most - 1 if isinstance(node, Limit) else 0)

    def _limits_of(self, job: Any) -> list[Limit]:
        """A limit of zero is left out: like a pause, it waits for a person."""
        if not (catalog := self._catalogs.get(job["app"])):
            return []
        gates = gates_of(catalog, job["type"], None, job["tenant"] or "", job["gate_keys"] or "")
        return [Limit(job["app"], gate.key, gate.most) for gate in gates if gate.most and not gate.period]


def walk(
    starts: Iterable[T], onward: Callable[[T], Iterable[T]], seen: set[T] | None = None
) -> Iterator[tuple[T, T | None]]:
    """Breadth first: each node that is not yet in `seen`, with the one that led to it."""
    seen = set() if seen is None else seen
    line: deque[tuple[T, T | None]] = deque((start, None) for start in starts)
    while line:
        node, before = line.popleft()
        if node not in seen:
            seen.add(node)
            yield node, before
            line.extend((each, node) for each in onward(node))
