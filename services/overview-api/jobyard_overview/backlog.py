"""What an autoscaler needs to know: the slots that jobs could use right now if servers were there."""

from collections import defaultdict

from asyncpg import Connection

from jobyard.messages.api import Backlog
from jobyard_server.database.statements import Statements
from jobyard_server.filters import Where
from jobyard_server.situation import GATED_TENANT, Situation

sql = Statements(__file__, tenant=GATED_TENANT)


async def backlogs(
    connection: Connection, situation: Situation, where: Where
) -> dict[tuple[str, str], Backlog]:
    """By app and type. The jobs of an alias count for its type.

    It plays the starts through the situation's gates, which uses the situation up.
    """
    found: defaultdict[tuple[str, str], Backlog] = defaultdict(Backlog)
    values = where.values | situation.gated()
    for bucket in await sql.buckets.filled(where=str(where)).rows(connection, **values):
        app, type = bucket["app"], bucket["type"]
        catalog = situation.catalogs.get(app)
        backlog = found[app, catalog.current_name(type) if catalog else type]
        if bucket["state"] == "running":
            backlog.running_slots += bucket["slots_taken"]
            backlog.running_jobs += bucket["jobs"]
        elif jobs := min(bucket["jobs"], situation.passage(bucket).room):
            backlog.ready_jobs += jobs
            backlog.ready_slots += jobs * _slots(situation, app, bucket["slots"])
            waited = max((situation.now - bucket["ready_since"]).total_seconds(), 0)
            backlog.oldest_ready_seconds = max(backlog.oldest_ready_seconds, waited)
            if app in situation.gates:
                gates = situation.gates_of(bucket)
                situation.gates[app].add_running(gates, jobs, has_begun=False)
                for gate in gates:
                    situation.gates[app].space_after_start(gate)
    return found


def _slots(situation: Situation, app: str, slots: int) -> int:
    """A job that takes one slot per CPU counts as it would on the app's largest server.

    Such a job has negative `slots`: minus the most that it may take.
    """
    if slots >= 0:
        return slots
    cpus = [int(server["cpus"]) for server in situation.servers if server["app"] == app]
    return min(-slots, max([1, *cpus]))
