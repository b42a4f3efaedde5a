"""A job's role in its lane. Only the first may run."""

from msgspec.structs import replace

from jobyard_scheduler.jobs.job import Job, LaneRole
from jobyard_server.catalog.catalog import Catalog


def at_the_back(job: Job, catalog: Catalog, position: int) -> Job:
    assert job.queue
    tenant = job.tenant if catalog.has_lanes_per_tenant(job.queue) else None
    return replace(job, lane_role="behind", lane_position=position, lane_tenant=tenant)


def role_after_end(job: Job, catalog: Catalog, state: str, reason: str | None) -> LaneRole | None:
    """One that is skipped for a dependency keeps its position, and blocks the lane once it is the first."""
    if not (queue := catalog.queues.get(job.queue or "")):
        return None
    if reason == "dependency" and queue.settings.block_on_failure:
        return "behind" if job.lane_role == "behind" else "blocking"
    blocks = {"failed": queue.settings.block_on_failure, "timed_out": queue.settings.block_on_timeout}
    return "blocking" if job.lane_role != "behind" and job.attempt and blocks.get(state) else None
