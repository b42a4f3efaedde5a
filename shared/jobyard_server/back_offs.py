"""The back-offs in their table, which the scheduler writes and the API reads too."""

from collections.abc import Collection

from asyncpg import Connection

from jobyard_server.database.statements import Statements, Writes
from jobyard_server.limits.gates import BackOff, Gates
from jobyard_server.limits.kinds import GateKey

sql = Statements(__file__)


async def read_back_offs(connection: Connection, apps: Collection[str]) -> dict[str, dict[GateKey, BackOff]]:
    """The back-offs that are not over, by app. An app that has none is left out."""
    found: dict[str, dict[GateKey, BackOff]] = {}
    for app, owner, name, tenant, key, *back_off in await sql.read.rows(connection, apps=list(apps)):
        found.setdefault(app, {})[GateKey("back_off", owner, name, tenant, key)] = BackOff(*back_off)
    return found


def add_writes(writes: Writes, app: str, gates: Gates, changed: Collection[GateKey]) -> None:
    writes.add_any(sql.write, [(*key[1:], *gates.back_offs[key]) for key in changed], app=app)
