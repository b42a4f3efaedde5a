"""`jobyard`, for a scheduler or an executor. It notes two things that nothing outside the process can see."""

import os
import sys

from jobyard_cli.main import main
from tests.chaos.diary import write


def note_jobs_held_ahead():
    from jobyard_executor.ahead import Ahead

    def add(ahead, leases, add=Ahead.add):
        if leases:
            write(".ahead", *(lease.job_id for lease in leases))
        add(ahead, leases)

    Ahead.add = add


def note_turns_that_overlap_a_failed_commit():
    from jobyard_scheduler.engine.turn import Turn

    async def connection(turn, connection=Turn.connection):
        earlier = turn.earlier
        try:
            return await connection(turn)
        finally:
            has_failed = earlier and earlier.done.done() and not earlier.done.result()
            if has_failed and turn.app == "chaos" and earlier.jobs and turn.jobs:
                write(".turns", turn.now.timestamp())

    Turn.connection = connection


if __name__ == "__main__":
    if planted := os.environ.get("CHAOS_PLANTED"):
        from tests.chaos.planted import PLANTED

        PLANTED[planted].plant()
    {"executor": note_jobs_held_ahead, "scheduler": note_turns_that_overlap_a_failed_commit}[sys.argv[1]]()
    main()
