"""What a turn notes of a failure. It is sorted into its error group later, outside any turn."""

from typing import NamedTuple

from jobyard_scheduler.rules.job import Job
from jobyard_server.catalog.catalog import Catalog

FAILURE_EVENTS = frozenset(("retrying", "lost", "failed", "timed_out"))


class Failure(NamedTuple):
    """A row of `jobyard.new_failures`."""

    job_id: int
    sequence: int
    type: str
    tenant: str | None
    system: bool
    release: str | None
    ending: str | None


def failure_of(job: Job, releases: dict[str | None, str], catalog: Catalog) -> Failure:
    """Of a job that has just had one of the `FAILURE_EVENTS`. `releases` is by server."""
    defined = catalog.types.get(job.type)
    # Where no server has reported the failure, the release in force stands in.
    release = releases.get(job.server_id) or (defined.release if defined else None)
    ending = job.reason if job.finished_at else None
    return Failure(job.id, job.sequence, job.type, job.tenant, job.system, release, ending)
