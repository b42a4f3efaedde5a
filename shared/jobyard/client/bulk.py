"""Sends a scheduler an action on any number of jobs."""

import secrets
from collections.abc import Awaitable, Callable, Sequence

from msgspec import structs

from jobyard import limits
from jobyard.messages.commands import ActInBulk
from jobyard.messages.jobs import Accepted


async def act_in_batches(
    command: ActInBulk, ids: Sequence[int], send: Callable[[ActInBulk], Awaitable[Accepted]]
) -> int:
    """Returns how many jobs it changed. Each batch is the command with ids of its own, and a longer key.

    Jobs are canceled, skipped or deleted last first, so that between two batches none starts, or is skipped
    because of a dependency. They are retried or started first to last, so that they keep their order.
    """
    starts, count, is_retry = range(0, len(ids), limits.PAGE_ROWS), 0, command.verb == "retry"
    for start in starts if is_retry or command.verb == "start" else reversed(starts):
        left = list(ids[start : start + limits.PAGE_ROWS])
        while left:
            key = f"{command.key} {secrets.token_hex(12)}"
            done = set((await send(structs.replace(command, key=key, job_ids=left))).ids)
            count += len(done)
            # One turn follows a chain of dependencies only so far.
            left = [each for each in left if each not in done] if is_retry and done else []
    return count
