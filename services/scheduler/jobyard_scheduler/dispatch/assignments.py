"""What a turn tells each server once it has committed."""

from collections.abc import Iterator
from datetime import timedelta

from msgspec import Raw

from jobyard.messages.leases import Assignment, Lease, Server
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import Leased, Reserved
from jobyard_scheduler.jobs.transitions import ISOLATED_AFTER_LOSSES, stop_of


def assignments(turn: Turn, lease: timedelta) -> Iterator[tuple[str, Assignment]]:
    """By server."""
    for server_id in sorted({*turn.assignments, *(key for key, tokens in turn.stops.items() if tokens)}):
        sequence, server, jobs = turn.assignments.get(server_id, (None, None, []))
        stops = set(turn.stops.get(server_id, ()))
        held = turn.state.by_server.get(server_id, {}).values() if stops else ()
        timed_out = {
            job.lease.token for job in held if job.lease and stop_of(job) in ("deadline", "run_timeout")
        }
        assignment = Assignment(
            sequence=sequence,
            leases=[
                _lease_of(turn, job, server) for job in jobs if server and type(job.phase) is not Reserved
            ],
            ahead=[_lease_of(turn, job, server) for job in jobs if server and type(job.phase) is Reserved],
            stop=sorted(stops),
            timed_out=sorted(stops & timed_out),
            answers=turn.flows.answers.get(server_id, []),
            undeclared=server is not None and server.release not in turn.catalog.releases,
            pollers=turn.catalog.has_pollers or turn.state.ready.pollers > 0,
            lease_seconds=lease.total_seconds(),
        )
        yield server_id, assignment


def _lease_of(turn: Turn, job: Job, server: Server) -> Lease:
    held = job.phase.lease
    assert held
    args = Raw(turn.args[job.id]) if job.id in turn.args else turn.payloads[job.id].args
    lease = Lease(
        job.id, held.token, job.type, args, job.failures + 1, job.attempts, job.started_by, job.tenant,
        job.owner, job.traceparent, job.timeout_seconds, job.losses >= ISOLATED_AFTER_LOSSES, job.log_bytes,
        labels=job.labels, older_release=server.release != turn.catalog.types[job.type].release,
        created_at=job.created_at,
    )  # fmt: skip
    if job.flow:
        lease.flow = bool(job.flow.calls or job.flow.signals or job.flow.restarts)
    if held.slots is not None:
        lease.slots, lease.claiming = held.slots, isinstance(job.phase, Leased)
        if job.deadline:
            lease.begin_within_seconds = (job.deadline - turn.now).total_seconds()
    if job.queue:
        lease.lane = turn.app, job.queue, job.key or ""
    return lease
