"""How fast the overview, explanations and the backlog answer while very many jobs wait, in several shapes."""

from typing import NamedTuple

from asyncpg import Connection

from jobyard_server.database.statements import Statements
from tests.benchmarks.pages import CALLS, MOST_SECONDS, large_installation, p95_of
from tests.benchmarks.report import table, verdict

sql = Statements(__file__)

_FINISHED = 10_000
_ANY_TYPE = "'kind_' || 1 + n % 19"


class Shape(NamedTuple):
    """Each is SQL, about job number `n`."""

    type: str = _ANY_TYPE
    tenant: str = "n % 499"
    is_later: str = "false"
    lane: str = "NULL"
    is_behind: str = "false"


SHAPES = {
    "3 buckets": Shape("'kind_' || 1 + n % 3", "7"),
    "Scheduled": Shape(is_later="n < $jobs - 100"),
    "One lane": Shape(tenant="7", lane="7", is_behind="n > 0"),
    "500 tenants": Shape(
        f"CASE WHEN n % 10 = 1 THEN 'limited' ELSE {_ANY_TYPE} END",
        is_later="n % 10 = 2",
        lane="CASE WHEN n % 10 = 0 THEN n / 10 % 1000 END",
        is_behind="n % 10 = 0 AND n >= 10000",
    ),
    "100,000 tenants": Shape(f"CASE WHEN n % 10 = 1 THEN 'metered' ELSE {_ANY_TYPE} END", "n % 99991"),
    "Scheduled, among old ready jobs": Shape(is_later="n % 10007 <> 5000"),
}
_FOR_ALL = ("api/v1/overview", "", "api/v1/apps/busy/backlog")


async def add_waiting_jobs(database: Connection, shape: Shape, jobs: int) -> None:
    await sql.load.filled(**shape._asdict()).rows(database, jobs=jobs)
    await sql.add_starts.rows(database)
    await sql.ask_for_recount.rows(database)


async def measure_waiting_pages(server_url: str, shape: Shape, jobs: int) -> dict[str, float]:
    """The 95th percentile of each address, in seconds. No server asks for the jobs, so they stay."""
    async with large_installation(server_url, _FINISHED, 0) as system:
        database = system.site.database
        await add_waiting_jobs(database, shape, jobs)
        await system.processes.until("the recount", lambda: sql.is_counted.value(database))
        await system.site.settle()
        limits = {"name": "tenant", "role": "viewer", "tenants": ["tenant-7"]}
        of_tenant = (await system.call("POST", "/tokens", limits))["token"]
        cases = {
            f"/{path}": (path, system.token) for path in (*_FOR_ALL, "api/v1/apps/busy/backlog/forecast")
        }
        cases |= {f"/{path} (tenant)": (path, of_tenant) for path in _FOR_ALL}
        for reason, job_id in await sql.to_explain.rows(database):
            cases[f"Explanation ({reason or 'ready'})"] = f"api/v1/jobs/{job_id}/explain", system.token
        return {case: await p95_of(system.url, path, token, CALLS) for case, (path, token) in cases.items()}


def waiting_pages_report(figures: dict[str, dict[str, float]], jobs: int) -> str:
    rows = []
    for case in dict.fromkeys(case for each in figures.values() for case in each):
        times = [each.get(case) for each in figures.values()]
        cells = ["" if seconds is None else f"{seconds * 1000:.0f}" for seconds in times]
        rows.append((case, *cells, verdict(max(filter(None, times)) < MOST_SECONDS)))
    title = f"With {jobs:,} waiting jobs; p95 of {CALLS} calls, in ms."
    return table(title, ("Address", *figures, "Target"), rows)
