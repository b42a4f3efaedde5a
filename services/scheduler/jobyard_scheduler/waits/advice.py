"""Records what a server's handlers await, and answers with what the server must do so that they can end."""

from asyncpg import Connection, Record

from jobyard.messages.leases import Advice, Deadlocked, Waits
from jobyard_scheduler.waits.deadlocks import deadlocks
from jobyard_scheduler.waits.graph import Graph, Node, StoredWait, walk
from jobyard_server.catalog.loading import Catalogs
from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements
from jobyard_server.situation import Situation

sql = Statements(__file__)

_MOST_JOBS_FOLLOWED = 50_000
_WAITERS_READ_AT_ONCE = 200
_MOST_DEADLOCKS = 200


async def advise(database: Database, catalogs: Catalogs, app: str, report: Waits) -> Advice:
    async with database.connection() as connection:
        is_known = await sql.record.value(
            connection,
            app=app,
            server_id=report.server_id,
            enough_of=report.enough_of,
            job_ids=[wait.job_id for wait in report.waits],
            tokens=[wait.token for wait in report.waits],
            awaited=[wait.awaited for wait in report.waits],
            seconds=[wait.seconds for wait in report.waits],
        )
        if not (is_known and report.waits):
            return Advice()
        current = await catalogs.current(connection)
    async with database.snapshot() as connection:
        # Of every app, because a handler may await another app's job.
        waits = [StoredWait(*row) for row in await sql.waits.rows(connection)]
        graph, own = Graph(waits, current), [wait.job_id for wait in report.waits]
        await _read(connection, graph, own)
        hopeless = [
            Deadlocked(wait.token, wait.awaited, why)
            for wait, why in deadlocks(graph, own)
            if wait.server_id == report.server_id
        ]
        advice = Advice(deadlocks=hopeless[:_MOST_DEADLOCKS])
        if report.enough_of and app in current:
            situation = await Situation.read(connection, {app: current[app]})
            await situation.read_starts(connection, graph.jobs.values())
            advice.awaited = await _to_let_through(connection, situation, graph, waits, report)
    return advice


async def _read(connection: Connection, graph: Graph, ids: list[int]) -> None:
    unread = graph.unread(ids)
    while unread:
        unread = graph.add(await sql.jobs.rows(connection, ids=unread, most=_MOST_JOBS_FOLLOWED))


async def _to_let_through(
    connection: Connection, situation: Situation, graph: Graph, waits: list[StoredWait], report: Waits
) -> list[int]:
    """Jobs of the types that the server has enough of, which it must take for waiting handlers to end.

    The handlers of all servers are served newest first. So a recursion goes deep before it goes wide, and
    two servers cannot each hold back what the other needs. A handler of this server that needs nothing from
    it uses up room too: otherwise one that awaits a thousand jobs could have them all started, and waiting.
    """
    server = next((each for each in situation.servers if each["id"] == report.server_id), None)

    def is_held_back(job: Record) -> bool:
        if not (server and job["state"] == "waiting" and job["type"] in report.enough_of):
            return False
        is_due = job["due_at"] is not None and job["due_at"] <= situation.now
        return is_due and situation.takes(server, job) and situation.passage(job).room > 0

    servers = {wait.job_id: wait.server_id for wait in waits}
    waiters, room = list(servers), report.room
    chosen: list[int] = []
    seen: set[Node] = set()
    for number, waiter in enumerate(waiters):
        if room <= 0:
            break
        if number % _WAITERS_READ_AT_ONCE == 0:
            await _read(connection, graph, waiters[number : number + _WAITERS_READ_AT_ONCE])
        reached = [graph.jobs[node] for node, _ in walk([waiter], graph.blockers, seen) if node in graph.jobs]
        needed = [job["id"] for job in reached if is_held_back(job)]
        chosen += needed[:room]
        room -= len(needed) or servers[waiter] == report.server_id
    return chosen
