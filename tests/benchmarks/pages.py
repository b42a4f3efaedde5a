"""How fast every page and list answers in a large installation."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from math import ceil

import aiohttp

from jobyard.bus import Bus
from tests.benchmarks import busy_app
from tests.benchmarks.history import add_history, have_history_counted, is_history_counted
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import table, verdict
from tests.benchmarks.site import fresh_site
from tests.support.puppet import Puppet
from tests.support.signing_in import session_cookie

CALLS = 20
MOST_SECONDS, MOST_SEARCH_SECONDS = 0.2, 2

_FILTERS = (
    *("", "system=true", "app=busy", "app=bench", "type=kind_0", "type=kind_7", "type=limited", "task=sync"),
    *(
        f"state={state}"
        for state in ("waiting", "running", "completed", "failed", "canceled", "failed,timed_out")
    ),
    *(
        "tenant=tenant-7",
        "tenant=former",
        "tenant=none",
        "queue=ledger",
        "queue=ledger&key=account-7",
        "key=none",
    ),
    *(f"reason={reason}" for reason in ("no_slot", "no_server", "concurrency_limit", "rate_limit", "paused")),
    *(f"reason={reason}" for reason in ("queue", "blocked", "scheduled", "dependency")),
    *(
        "blocking=true",
        "label=batch=500",
        "label=import=first",
        "label=import",
        "label=none",
        "content=Report 7",
    ),
    *(
        "since={hour_ago}",
        "until={hours_ago}",
        "since={hours_ago}&until={hour_ago}",
        "type=kind_7&state=failed",
    ),
    *("after={hour_ago}", "before={hours_ago}", "after={hours_ago}&before={hour_ago}", "after={now}"),
    *("error_group={error}", "error_group={error}&state=failed"),
    *("tenant=tenant-7&state=canceled", "q=bank", "q=nowhere"),
)
_OTHERS = (
    *("totals", "errors", "figures", "figures/types", "figures/tenants"),
    *("overview", "activity", "apps/busy/backlog", "apps/busy/types", "apps/busy/tasks", "apps/busy/queues"),
    *("apps/busy/queues/ledger/lanes", "apps/busy/queues/ledger/lanes?status=error", "audit", "tokens"),
    *("jobs/{ready}", "jobs/{ready}/explain", "jobs/{in_lane}/explain", "jobs/{ready}/log"),
)
_WITH_FIGURES = (
    *(
        "errors?",
        "errors/{error}?",
        "types?",
        "apps/busy/types/kind_7?",
        "tenants?",
        "tenant?name=tenant-7&",
        "tenant?name=former&",
    ),
)
_PAGES = (
    *(
        "",
        *(f"jobs?{each}" for each in _FILTERS),
        *(
            f"jobs?hours={hours}{state}"
            for hours in (1, 4, 24)
            for state in ("", "&state=completed", "&state=failed,timed_out")
        ),
        *(f"{path}hours={hours}" for path in _WITH_FIGURES for hours in (1, 24, 720)),
        "jobs/{ready}",
        "jobs/{in_lane}",
        "tasks",
        "queues",
    ),
    *(
        "apps",
        "apps/busy",
        "apps/busy/tasks/sync",
        "apps/busy/types/kind_7/settings",
        "apps/busy/queues/ledger/lane?key=account-7",
        "apps/busy/queues/ledger",
    ),
    *("tokens", "audit"),
)
_SCOPED = {
    "user": ({"role": "user"}, ("api/v1/jobs", "api/v1/jobs?state=failed")),
    "tenants": (
        {"role": "viewer", "tenants": ["former", "tenant-7"]},
        ("api/v1/jobs", "api/v1/overview", "api/v1/activity", "jobs", "errors", "types", "tenants"),
    ),
}


@asynccontextmanager
async def large_installation(server_url: str, finished: int, waiting: int) -> AsyncIterator[Jobyard]:
    """With 500 tenants, 24 types, 1,000 lanes, a spike of failures, and a server with 100 slots taken."""
    async with (
        fresh_site(server_url, 0) as site,
        Jobyard(site, slots=0).running(JOBYARD_LEASE="1 day") as system,
        Bus(system.nats_url, "benchmark") as bus,
    ):
        await system.processes.run("register", "jobyard_cli", "register", "tests.benchmarks.busy_app:app")
        await add_history(site.database, "busy", finished, spike=finished // 25)
        await have_history_counted(site.database)
        try:
            await busy_app.app.enqueue_many(map(_waiting_job, range(waiting + 100)))
        finally:
            await busy_app.app.close()
        puppet = Puppet(bus, busy_app.app, slots=100)
        await puppet.open()
        await puppet.claim(100)
        await puppet.beat()
        await system.processes.until("the backlog's events", system.events_published)
        await system.processes.until("the history's figures", lambda: is_history_counted(site.database))
        await site.database.execute("VACUUM ANALYZE")
        await site.database.execute("CHECKPOINT")
        yield system


def _waiting_job(number: int):
    options = {"tenant": f"tenant-{number % 499}", "description": f"Order {number}"}
    if number % 10 == 0:
        return busy_app.post.options(**options, key=f"account-{number // 10 % 1000}").prepare(number)
    if number % 10 == 1:
        return busy_app.limited.options(**options).prepare(number)
    return (
        busy_app.kinds[1 + number % 19]
        .options(**options, delay="1 day" if number % 10 == 2 else 0)
        .prepare(number)
    )


async def measure_pages(system: Jobyard, calls: int = CALLS) -> dict[str, float]:
    """The 95th percentile of each address, in seconds."""
    now, last = (
        datetime.now(UTC),
        "SELECT max(id) FROM jobyard.live_jobs WHERE reason IS NOT DISTINCT FROM $1",
    )
    values = {
        "hour_ago": f"{now - timedelta(hours=1):%FT%TZ}",
        "hours_ago": f"{now - timedelta(hours=20):%FT%TZ}",
        "now": f"{now:%FT%TZ}",
        "error": (await system.call("GET", "/errors"))["items"][0]["id"],
        "ready": await system.site.database.fetchval(f"{last} AND type = 'kind_7'", None),
        "in_lane": await system.site.database.fetchval(last, "queue"),
    }
    paths = (
        [f"api/v1/jobs?{each}" for each in _FILTERS] + [f"api/v1/{each}" for each in _OTHERS] + list(_PAGES)
    )
    cases = {f"/{path}": (path, system.token) for path in paths}
    for name, (limits, own_paths) in _SCOPED.items():
        token = await system.call(
            "POST", "/tokens", {"name": "someone" if name == "user" else name, **limits}
        )
        cases |= {f"/{path} ({name})": (path, token["token"]) for path in own_paths}
    return {
        case: await p95_of(system.url, path.format(**values), token, calls)
        for case, (path, token) in cases.items()
    }


async def p95_of(site: str, path: str, token: str, calls: int) -> float:
    url, seconds = f"{site}/{path}", []
    headers = {"Authorization": f"Bearer {token}"} | await session_cookie(site, token)
    async with aiohttp.ClientSession(headers=headers) as http:
        for _ in range(calls):
            began = time.monotonic()
            async with http.get(url, allow_redirects=False) as response:
                body = await response.read()
            seconds.append(time.monotonic() - began)
            if response.status != 200:
                raise BrokenRun(f"{url} answered {response.status}: {body[:300]!r}")
    return sorted(seconds)[ceil(0.95 * calls) - 1]


def pages_report(figures: dict[str, float], finished: int, waiting: int) -> str:
    rows = [
        (
            case,
            f"{seconds * 1000:.0f}",
            verdict(seconds < (MOST_SEARCH_SECONDS if "q=" in case else MOST_SECONDS)),
        )
        for case, seconds in figures.items()
    ]
    title = f"Pages and lists, with {finished:,} finished and {waiting:,} waiting jobs; {CALLS} calls each."
    return table(title, ("Address", "p95 ms", "Target"), rows)
