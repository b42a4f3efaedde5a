"""Bugs to plant in the schedulers, to show that a run can fail. Each names the check that must object."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from jobyard.bus import Bus
from jobyard_scheduler.dispatch import handout
from jobyard_scheduler.engine import ownership
from jobyard_scheduler.engine.state import AppState
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.events import old_stream
from jobyard_scheduler.jobs import debounce


class Bug(NamedTuple):
    plant: Callable
    groups: list[list[str]]
    """The faults that bring it out."""
    check: str


PLANTED = {}


def bug(check, *groups):
    def register(plant):
        PLANTED[plant.__name__.replace("_", "-")] = Bug(plant, list(groups), check)
        return plant

    return register


@bug("only_the_last_attempt_gives_the_result", ["freeze executor"], ["cut off executor"])
def no_fencing():
    AppState.attempt = lambda state, job_id, token: state.leased.get(job_id)


@bug("only_harmless_jobs_are_held_ahead", ["kill executor"], ["kill executor's machine"])
def any_job_ahead():
    handout.may_reserve = lambda turn, job: not (job.flow or job.queue or job.task_id)


@bug("each_job_has_one_outcome", *[["break commits"]] * 5)
def commit_after_a_failed_one():
    async def connection(turn):
        if turn.earlier:
            await asyncio.shield(turn.earlier.done)
        return turn.early_connection

    Turn.connection = connection


@bug("arguments_and_results_arrive_whole", ["terminate scheduler"])
def garbled_arguments():
    async def publish(bus, subject, data=b"", reply="", publish=Bus.publish):
        await publish(bus, subject, data.replace(b"GmbH", b"Gmbh"), reply)

    Bus.publish = publish


@bug("the_last_edit_is_seen", ["terminate scheduler"])
def debounce_keeps_old_arguments():
    debounce.take_in = lambda turn, job, new: None


@bug("subscribers_hear_of_every_event_in_order", ["upgrade from 0.1.0"])
def old_events_left_behind():
    old_stream._rows = lambda messages: ()


@bug("recovery_is_quick", *[["kill scheduler"]] * 2)
def slow_takeover():
    ownership.SILENT_SECONDS = 20
