"""What admins change while jobs wait: settings, rates of lanes, and pauses of types and queues."""

from tests.system.model import mill

CHANGES = (
    ("types", "concurrency", (1, 2, 4, None)),
    ("types", "tenant_concurrency", (1, 2, None)),
    ("queues", "block_on_failure", (True, False, None)),
    ("queues", "block_on_timeout", (True, False, None)),
    ("queues", "rate_limit", (0, 36_000, 72_000, None)),
    ("limits", "rate", ("1/100ms", "3/300ms", None)),
    ("limits", "per_tenant", (True, False)),
)
DEFAULTS = {"types": mill.TYPES, "queues": mill.QUEUES, "limits": mill.LIMITS}


async def change_a_setting(world):
    kind, field, values = world.random.choice(CHANGES)
    await change(world, kind, world.random.choice(list(DEFAULTS[kind])), field, world.random.choice(values))


async def change(world, kind, name, field, value):
    await world.ask("PATCH", f"/apps/{world.app.name}/{kind}/{name}/settings", {field: value})
    world.model.settings[kind][name][field] = DEFAULTS[kind][name].get(field) if value is None else value
    if field in ("rate", "per_tenant", "rate_limit"):
        world.model.starts[kind, name].clear()


async def change_a_lanes_rate(world):
    choose = world.random.choice
    queue = choose(list(mill.QUEUES))
    tenant = choose(world.tenants) if mill.QUEUES[queue].get("per_tenant") else None
    await set_lane_rate(world, (queue, tenant, choose(world.keys)), choose((0, 24_000, None)))


async def set_lane_rate(world, lane, rate):
    queue, tenant, key = lane
    query = {"key": key} | ({"tenant": tenant} if tenant else {})
    await world.ask("PATCH", f"/apps/{world.app.name}/queues/{queue}/lanes", {"rate_limit": rate}, **query)
    world.model.lane_rates[lane] = rate
    if rate is None:
        del world.model.lane_rates[lane]
    world.model.starts["queues", queue].clear()


async def pause_or_resume(world):
    if world.model.pauses and world.chance(0.6):
        await resume(world, *world.random.choice(sorted(world.model.pauses)))
        return
    kind = world.random.choice(("types", "queues"))
    if (kind, name := world.random.choice(list(DEFAULTS[kind]))) not in world.model.pauses:
        await world.ask("POST", f"/apps/{world.app.name}/{kind}/{name}/pause", {})
        world.model.pauses.add((kind, name))


async def resume(world, kind, name):
    await world.ask("POST", f"/apps/{world.app.name}/{kind}/{name}/resume", {})
    world.model.pauses.remove((kind, name))
