"""A job's role in its lane. Only the first may run, and the turn promotes the next when it leaves."""

from jobyard.messages.events import EventName
from jobyard.messages.outbox import PendingEvent
from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.rules.job import Job, LaneRole


def join(changes: Changes, job: Job) -> None:
    """At the back."""
    if job.queue and not job.lane_role:
        job.lane_role, job.lane_position = "behind", changes.next_lane_position()
        job.lane_tenant = job.tenant if changes.catalog.has_lanes_per_tenant(job.queue) else None
        changes.stir(job.lane)


def restore_order(changes: Changes, retried: list[Job]) -> None:
    """Deals the places that these jobs have just taken out among them again, in their former order."""
    rejoined = [job for job in retried if job.lane_role == "behind"]
    places = sorted(job.lane_position or 0 for job in rejoined)
    rejoined.sort(key=lambda job: (changes.former_places[job.id], job.id))
    for job, place in zip(rejoined, places, strict=True):
        if job.lane_position != place:
            job.lane_position = place
            changes.touch(job)


def assume(changes: Changes, job: Job, role: LaneRole | None) -> None:
    """Gives a lane's first job another role, or takes any job out of its lane."""
    was, job.lane_role = job.lane_role, role
    if job.queue and was != "behind":
        changes.stir(job.lane, job.lane_position, job.started_at)
    if (was == "blocking") != (role == "blocking"):
        _announce(changes, job, "blocked" if role == "blocking" else "unblocked")


def role_after_end(changes: Changes, job: Job) -> LaneRole | None:
    """One that is skipped for a dependency keeps its place, and blocks the lane once it is the first."""
    if not (queue := changes.catalog.queues.get(job.queue or "")):
        return None
    if job.reason == "dependency" and queue.settings.block_on_failure:
        return "behind" if job.lane_role == "behind" else "blocking"
    blocks = {"failed": queue.settings.block_on_failure, "timed_out": queue.settings.block_on_timeout}
    return "blocking" if job.lane_role != "behind" and job.attempt and blocks.get(job.state) else None


def _announce(changes: Changes, job: Job, event: EventName) -> None:
    assert job.queue
    data = {
        "app": changes.catalog.app,
        "queue": job.queue,
        "key": job.key,
        "job": job.id,
        "tenant": job.tenant,
        "lane_tenant": job.lane_tenant,
        "system": job.system or None,
    }
    present = {name: value for name, value in data.items() if value is not None}
    changes.events.append(PendingEvent("queue", job.queue, event, job.queue, present, job.traceparent))
