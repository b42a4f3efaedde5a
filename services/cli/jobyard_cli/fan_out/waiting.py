"""Waits for many jobs at little cost: it polls one job at a time, and never reads those that completed."""

import asyncio
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from jobyard.client.http import Api
from jobyard.errors import Unavailable
from jobyard.messages.api import JobSummary, Page
from jobyard.messages.codec import decode
from jobyard.messages.fields import UNFINISHED, State

_NOT_COMPLETED = ",".join(state for state in get_args(State) if state != "completed")
_NEEDS_A_PERSON = ("blocked", "unknown", "paused", "no_server")


@dataclass
class Setbacks:
    """The jobs that ended in any state but `completed`."""

    by_state: Counter[str] = field(default_factory=Counter)
    first: JobSummary | None = None


async def wait_for_all(
    api: Api, ids: Sequence[int], scope: Mapping[str, str], note: Callable[[str], None]
) -> Setbacks:
    """`ids` ascend, and `scope` is a filter that they all match. The newest is mostly the last to end."""
    setbacks, cursor, pause, told = Setbacks(), ids[-1] + 1, 0.02, set()
    awaited: JobSummary | None = None
    while cursor > ids[0]:
        query = {"state": _NOT_COMPLETED, "cursor": str(cursor), "limit": "1" if awaited else "200", **scope}
        try:
            page = decode((await api.call("GET", "/jobs", query=query)).body, Page[JobSummary])
        except Unavailable:
            continue
        before, awaited, cursor = awaited, None, int(page.next or 0)
        for job in page.items:
            if job.id < ids[0] or ids[bisect_left(ids, job.id)] != job.id:
                continue
            if job.state in UNFINISHED:
                awaited, cursor = job, job.id + 1
                break
            setbacks.by_state[job.state] += 1
            setbacks.first = job
        if awaited and before:
            if awaited.reason in _NEEDS_A_PERSON and awaited.reason not in told:
                told.add(awaited.reason)
                note(f"Job {awaited.id}: {awaited.detail}")
            await asyncio.sleep(pause := min(pause * 1.5, 1))
    return setbacks
