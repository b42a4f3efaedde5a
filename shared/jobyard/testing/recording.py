"""Records what code enqueues, in place of sending it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

from msgspec import structs

from jobyard.app import App
from jobyard.client.batches import Prepared
from jobyard.client.recorders import recorded_by
from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.messages.jobs import JobOptions, NewJob
from jobyard.names import unknown
from jobyard.signature import Signature


@dataclass
class Enqueued:
    """`args` are as the handler would get them. `options` holds only those that were set."""

    type: str
    args: dict[str, Any]
    options: dict[str, Any]


def as_enqueued(job: NewJob, signature: Signature) -> Enqueued:
    given = {name: value for name, value in structs.asdict(job).items() if value is not None}
    options = {name: given[name] for name in JobOptions.__struct_fields__ if name in given}
    return Enqueued(job.type, signature.decode_args(job.args), options)


@contextmanager
def recording(app: App) -> Iterator[list[Enqueued]]:
    """Within the block, the app's jobs are checked as usual, and then only added to the list.

    Any other call that would reach a service raises `Invalid`, from whichever thread or task.
    """
    recorded: list[Enqueued] = []
    ids = count(1)

    def record(jobs: list[Prepared]) -> list[int]:
        for prepared in jobs:
            job = decode(prepared.json, NewJob)
            if job.type not in app.types:
                raise Invalid(unknown("type", job.type, app.types))
            recorded.append(as_enqueued(job, app.types[job.type].signature))
        return [next(ids) for _ in jobs]

    with recorded_by(app.name, record):
        yield recorded
