"""Random batches of jobs."""

from tests.system.model import effects, mill
from tests.system.model.state import Job


async def enqueue(world):
    model, entries = world.model, []
    for _ in range(world.random.randint(1, 5)):
        entries.append(_entry(world, len(entries)))
    answer = await world.ask("POST", "/jobs/batch", {"jobs": entries})
    world.note(f"  are jobs {answer['ids']}")
    for entry, job_id in zip(entries, answer["ids"], strict=True):
        parents = [
            answer["ids"][int(p[1:])] if isinstance(p, str) else p for p in entry.get("depends_on", ())
        ]
        effects.admit(model, _job(model, entry, job_id, [model.jobs[parent] for parent in parents]))


def _entry(world, place):
    choose = world.random.choice
    entry = {"app": world.app.name, "type": choose(list(mill.TYPES)), "ref": f"r{place}"}
    entry["attempts"] = choose((1, 1, 2))
    if tenant := choose(world.tenants):
        entry["tenant"] = tenant
    if entry["type"] == "post":
        entry["args"] = {"account": choose(world.keys)}
    elif world.chance(0.5):
        entry["queue"] = choose(list(mill.QUEUES))
        if world.chance(0.85):
            entry["key"] = choose(world.keys)
    if world.chance(0.2):
        entry["priority"] = choose((25, 75))
    if world.chance(0.03):
        entry["delay"] = "1 day"
    recent = [*list(world.model.jobs)[-6:], *(f"r{earlier}" for earlier in range(place))]
    if recent and world.chance(0.3):
        entry["depends_on"] = world.random.sample(recent, min(len(recent), choose((1, 1, 2))))
        entry["always"] = world.chance(0.3)
    return entry


def _job(model, entry, job_id, parents):
    queue = entry.get("queue") or model.setting("types", entry["type"], "queue")
    usual_on_lost = "hold" if queue and model.blocks(queue, "failed") else "retry"
    return Job(
        id=job_id,
        type=entry["type"],
        tenant=entry.get("tenant"),
        queue=queue,
        key=entry.get("key") or entry.get("args", {}).get("account"),
        parents=parents,
        always=entry.get("always", False),
        attempts=entry["attempts"],
        on_lost=model.setting("types", entry["type"], "on_lost") or usual_on_lost,
        due_tomorrow="delay" in entry,
    )
