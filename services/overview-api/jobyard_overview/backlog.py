"""What an autoscaler needs to know: the slots that jobs could use right now if servers were there."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from asyncpg import Connection

from jobyard.messages.api import Backlog
from jobyard_overview.waiting.buckets import Buckets, Size
from jobyard_overview.waiting.census import Census, Kind, take_census
from jobyard_overview.waiting.due_jobs import read_due_jobs
from jobyard_overview.waiting.facts import facts_of
from jobyard_server.database.planner import by_indexes
from jobyard_server.database.statements import Statements
from jobyard_server.filters import Where
from jobyard_server.situation import Situation

sql = Statements(__file__)

Backlogs = defaultdict[tuple[str, str], Backlog]


@dataclass
class Scope:
    """Which jobs count. None stands for all."""

    types: Collection[str] | None = None
    tenants: list[str] | None = None
    with_system: bool = True

    def has(self, type: str, system: bool) -> bool:
        return (self.types is None or type in self.types) and (self.with_system or not system)

    def of(self, jobs: Counter[Kind]) -> Counter[Kind]:
        return Counter({kind: count for kind, count in jobs.items() if self.has(kind.type, kind.system)})


async def backlogs(connection: Connection, situation: Situation, scope: Scope) -> Backlogs:
    """By app and type, for the situation's apps. The jobs of an alias count for its type.

    It plays the starts through the situation's gates, which uses the situation up.
    """
    found: Backlogs = defaultdict(Backlog)
    where = Where().one_of("app", list(situation.catalogs)).add("true" if scope.with_system else "NOT system")
    for column, values in (("type", scope.types), ("tenant", scope.tenants)):
        if values is not None:
            where.one_of(column, list(values))
    async with by_indexes(connection):
        for app, type, jobs, slots in await sql.running.filled(where=str(where)).rows(
            connection, **where.values
        ):
            backlog = found[app, situation.catalogs[app].current_name(type)]
            backlog.running_slots += slots
            backlog.running_jobs += jobs
        for census in (await take_census(connection, situation.catalogs)).values():
            await _add_ready(found, connection, situation, census, scope)
    return found


async def _add_ready(
    found: Backlogs, connection: Connection, situation: Situation, census: Census, scope: Scope
) -> None:
    app, catalog = census.app, situation.catalogs[census.app]
    await census.count_due(connection, situation.now)
    census.due = scope.of(census.due)
    due = await read_due_jobs(Buckets(connection, app, situation.now), situation, census, scope.tenants)
    sizes = [each for each in due.sizes if scope.has(each.key.type, each.system)]
    for size in sorted(sizes, key=lambda each: (each.key.priority, each.since or situation.now)):
        _let_through(found[app, catalog.current_name(size.key.type)], situation, app, size)
    gates = situation.gates.get(app)
    cut_short = [kind[:5] for kind in census.due] if census.has_more_due and scope.tenants is None else []
    for kind in [*due.with_more, *cut_short]:
        type, queue, slots, *_ = kind
        if not gates or gates.passage(type, queue, None).room:
            (backlog := found[app, catalog.current_name(type)]).is_lower_bound = True
            if kind in due.with_more and not backlog.ready_jobs:
                # An unread tenant or key may have room, and at zero an autoscaler would leave it no server.
                backlog.ready_jobs, backlog.ready_slots = 1, _slots(situation, app, slots)
    for type, defined in catalog.types.items() if due.has_more_in_inbox else ():
        if scope.has(type, defined.settings.system):
            found[app, catalog.current_name(type)].is_lower_bound = True


def _let_through(backlog: Backlog, situation: Situation, app: str, size: Size) -> None:
    room = situation.passage(bucket := facts_of(app, size.key)).room
    backlog.is_lower_bound |= size.has_more and room > size.jobs
    if not (jobs := min(size.jobs, room)):
        return
    backlog.ready_jobs += jobs
    backlog.ready_slots += jobs * _slots(situation, app, size.key.slots)
    waited = (situation.now - (size.since or situation.now)).total_seconds()
    backlog.oldest_ready_seconds = max(backlog.oldest_ready_seconds, waited)
    if app in situation.gates:
        gates = situation.gates_of(bucket)
        situation.gates[app].add_running(gates, jobs, has_begun=False)
        for gate in gates:
            situation.gates[app].space_after_start(gate)


def _slots(situation: Situation, app: str, slots: int) -> int:
    """A job that takes one slot per CPU counts as it would on the app's largest server.

    Such a job has negative `slots`: minus the most that it may take.
    """
    if slots >= 0:
        return slots
    cpus = [int(server["cpus"]) for server in situation.servers if server["app"] == app]
    return min(-slots, max([1, *cpus]))
