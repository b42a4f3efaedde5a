"""One batch of a bulk action."""

from contextlib import suppress

from jobyard.errors import Conflict
from jobyard.messages.commands import ActInBulk
from jobyard_scheduler.rules.commands import act, waits_for_a_time
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.steps.consequences import NotYet, check_may_retry_now, follow_dependencies
from jobyard_scheduler.turn import Turn


async def act_in_bulk(turn: Turn, command: ActInBulk) -> list[Job]:
    """Returns the jobs that it changed."""
    found = await turn.load(command.job_ids)
    if len(found) < len(set(command.job_ids)) and turn.memory.inbox_cursor.ids:
        raise NotYet("some of the jobs are still in the inbox")
    if command.verb == "retry":
        return await _retry(turn, command, found)
    done = []
    for job in found:
        is_done = {"cancel": job.stop, "start": not waits_for_a_time(turn.changes, job)}.get(command.verb)
        if _still_matches(command, job) and not is_done:
            with suppress(Conflict):
                act(turn.changes, job, command.verb, command.origin, {}, command.note)
                done.append(job)
    return done


async def _retry(turn: Turn, command: ActInBulk, left: list[Job]) -> list[Job]:
    """In waves, since a job can follow its dependency only once it has heard of that one's retry.

    Where the turn has no room for a wave, the sender asks again for the jobs that the answer leaves out.
    """
    check_may_retry_now(turn, left)
    done: list[Job] = []
    while left:
        later = await _retry_a_wave(turn, command, left, done)
        if not (later and turn.changes.moved_parents):
            break
        await follow_dependencies(turn)
        if turn.changes.moved_parents:
            break
        left = await turn.load(later)
    return done


async def _retry_a_wave(turn: Turn, command: ActInBulk, targets: list[Job], done: list[Job]) -> list[int]:
    """Returns the jobs for a later wave: those with a broken dependency, and those behind one in a lane."""
    twins, later, stopped_lanes = await turn.twins_of(targets), [], set()
    for job in targets:
        if _is_back(command, job):
            # It counts if it has come back with its dependency.
            done += [job] if job.unmet else []
        elif job.broken or (job.queue, job.key) in stopped_lanes:
            later.append(job.id)
            if job.queue and turn.changes.moved_parents:
                stopped_lanes.add((job.queue, job.key))
        elif _still_matches(command, job):
            with suppress(Conflict):
                act(turn.changes, job, "retry", command.origin, twins)
                done.append(job)
    return later


def _is_back(command: ActInBulk, job: Job) -> bool:
    """Whether it has been retried since it was chosen, even if it has ended again."""
    moved_at = job.finished_at or job.started_at
    return moved_at is None or (command.chosen_at is not None and moved_at > command.chosen_at)


def _still_matches(command: ActInBulk, job: Job) -> bool:
    return (
        (not command.states or job.state in command.states)
        and command.blocking in (None, job.lane_role == "blocking")
        and (not command.held or job.reason == "unknown")
    )
