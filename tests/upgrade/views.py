"""All that the API shows of an installation, for comparing it before and after an upgrade."""

import asyncio

# These follow the clock, or are words for people.
_MAY_CHANGE = {"detail", "late", "late_seconds", "cpu_load", "snapshot_at", "expected_start", "schedule"}
_GROWS_WHILE = {"queue_seconds": "waiting", "run_seconds": "running"}


async def everything(site):
    """Each answer by its path."""

    async def items(path, **query):
        page = await site.get(path, limit=1000, **query)
        assert page["next"] is None
        return page["items"]

    shown = {path: await site.get(path) for path in ("/apps/depot", "/apps/depot/overrides")}
    shown |= {"/tokens": await items("/tokens"), "/audit": await items("/audit")}
    shown["/overview"] = {"servers": (await site.get("/overview", app="depot"))["servers"]}
    periods = (await site.get("/activity", app="depot", hours=1))["periods"]
    shown["/activity"] = {
        end: sum(each[end] for each in periods) for end in ("completed", "failed", "canceled")
    }
    for kind in ("types", "tasks", "queues", "limits"):
        shown |= {f"/apps/depot/{kind}/{each['name']}": each for each in await items(f"/apps/depot/{kind}")}
    for path in [path for path in shown if "/tasks/" in path]:
        # For the type of a task from code, 0.1.0 showed settings that were not the ones in force.
        shown.get(path.replace("/tasks/", "/types/"), {}).pop("settings", None)
    for path in [f"{path}/lanes" for path in shown if "/queues/" in path]:
        shown[path] = await items(path)
    jobs = {f"/jobs/{job['id']}": job for job in await items("/jobs", app="depot")}
    logs = [f"{path}/log" for path in jobs]
    return shown | jobs | dict(zip(logs, await asyncio.gather(*map(items, logs)), strict=True))


def differences(before, after, path=""):
    """A later release may show more fields than before, but no fewer, and no other values."""
    if isinstance(before, dict) and isinstance(after, dict):
        for name, value in before.items():
            if name not in _MAY_CHANGE and _GROWS_WHILE.get(name, "") != before.get("state"):
                yield from differences(value, after.get(name, "nothing"), f"{path} {name}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif before != after:
        yield f"{path.strip()} was {before!r}, and is {after!r}"
