"""Carries out an action on one job, or on one batch of a bulk action."""

from contextlib import suppress

from jobyard.errors import Conflict
from jobyard.messages.commands import Act, ActInBulk
from jobyard_scheduler.dependencies.following import follow_dependencies
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows.retrying import rewound
from jobyard_scheduler.flows.rules import has_failed_undo
from jobyard_scheduler.jobs.actions import after_action, check_allowed, state_for_actions, waits_for_a_time
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import Finished, Lost
from jobyard_scheduler.jobs.retrying import retry
from jobyard_scheduler.jobs.transitions import stop_of, unreserved


class NotYet(Exception):
    """A command must wait for a later turn."""


async def act_on(turn: Turn, job: Job, act: Act) -> Job:
    """Raises `Conflict`, and changes nothing, if the job's state does not allow it."""
    if act.verb == "retry":
        await _prepare_retries(turn, [job])
    if act.from_step:
        if job.state != "completed" or (job.flow and job.flow.winds_down):
            check_allowed(unreserved(job, turn.now), "retry", turn.catalog)
        if job.id in turn.flows.changed:
            raise NotYet("the table does not have its latest calls")
        return retry(turn, job, keep_paused=False, rewound=await rewound(turn, job, act.from_step))
    return _act(turn, job, act)


async def act_in_bulk(turn: Turn, command: ActInBulk) -> list[Job]:
    """Returns the jobs that it changed."""
    found = await turn.load(command.job_ids)
    if len(found) < len(set(command.job_ids)) and turn.state.inbox.ids:
        raise NotYet("some of the jobs are still in the inbox")
    act = Act(origin=command.origin, key=command.key, verb=command.verb, job_id=0, note=command.note)
    if command.verb == "retry":
        return await _retry_in_waves(turn, command, act, found)
    done = []
    for job in found:
        is_done = {"cancel": stop_of(job), "start": not waits_for_a_time(job, turn)}.get(command.verb)
        if _still_matches(command, job) and not is_done:
            with suppress(Conflict):
                done.append(_act(turn, job, act))
    return done


def _act(turn: Turn, job: Job, act: Act) -> Job:
    # One that is reserved may have begun.
    check_allowed(leased := unreserved(job, turn.now), act.verb, turn.catalog)
    if leased is not job:
        job = change(turn, job, leased)
    if act.verb == "retry":
        return retry(turn, job, keep_paused=False)
    return change(turn, job, after_action(job, act, turn))


async def _prepare_retries(turn: Turn, jobs: list[Job]) -> None:
    """A dependent that has not heard of the end would stay in its lane, ahead of what it waits for."""
    if turn.state.unsettled and any(job.awaited or job.broken for job in jobs):
        raise NotYet
    await turn.load_holders(job.unique(turn.catalog) for job in jobs)


async def _retry_in_waves(turn: Turn, command: ActInBulk, act: Act, left: list[Job]) -> list[Job]:
    """A job can follow its dependency only once it has heard of that one's retry.

    Where the turn has no room for a wave, the sender asks again for the jobs that the answer leaves out.
    """
    await _prepare_retries(turn, left)
    done: list[Job] = []
    while left:
        later = _retry_a_wave(turn, command, act, left, done)
        if not (later and turn.state.unsettled):
            break
        await follow_dependencies(turn)
        left = [] if turn.state.unsettled else await turn.load(later)
    return done


def _retry_a_wave(turn: Turn, command: ActInBulk, act: Act, jobs: list[Job], done: list[Job]) -> list[int]:
    """Returns the jobs for a later wave: those with a broken dependency, and those behind one in a lane."""
    later, stopped_lanes = [], set()
    for job in jobs:
        if _is_back(command, job):
            # It counts if it has come back with its dependency.
            done += [job] if job.unmet else []
        elif job.broken or (job.queue, job.key) in stopped_lanes:
            later.append(job.id)
            if job.queue and turn.state.unsettled:
                stopped_lanes.add((job.queue, job.key))
        elif _still_matches(command, job) and not has_failed_undo(job):
            with suppress(Conflict):
                done.append(_act(turn, job, act))
    return later


def _is_back(command: ActInBulk, job: Job) -> bool:
    """Whether it has been retried since it was chosen, even if it has ended again."""
    moved_at = job.phase.at if isinstance(job.phase, Finished) else job.started_at
    return moved_at is None or (command.chosen_at is not None and moved_at > command.chosen_at)


def _still_matches(command: ActInBulk, job: Job) -> bool:
    return (
        (not command.states or state_for_actions(job) in command.states)
        and command.blocking in (None, job.lane_role == "blocking")
        and (not command.held or isinstance(job.phase, Lost))
    )
