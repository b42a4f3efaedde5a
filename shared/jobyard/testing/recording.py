"""Records what code enqueues, in place of sending it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from jobyard.app import App
from jobyard.client.batches import Prepared
from jobyard.messages.codec import decode
from jobyard.messages.jobs import Accepted, JobOptions, NewJob


@dataclass
class Enqueued:
    """`args` are as the handler would get them. `options` holds only those that were set."""

    type: str
    args: dict[str, Any]
    options: dict[str, Any]


@contextmanager
def recording(app: App) -> Iterator[list[Enqueued]]:
    """Within the block, the app's jobs are checked as usual, and then only added to the list."""
    recorded: list[Enqueued] = []

    def record(jobs: list[Prepared]) -> Accepted:
        for prepared in jobs:
            job = decode(prepared.json, NewJob)
            given = {name: value for name, value in structs.asdict(job).items() if value is not None}
            options = {name: given[name] for name in JobOptions.__struct_fields__ if name in given}
            recorded.append(Enqueued(job.type, app.types[job.type].signature.decode_args(job.args), options))
        return Accepted(list(range(len(recorded) - len(jobs) + 1, len(recorded) + 1)), [])

    before, app.client.recorder = app.client.recorder, record
    try:
        yield recorded
    finally:
        app.client.recorder = before
