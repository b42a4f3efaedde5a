"""Checked rows wait on disk, so that memory stays bounded and what is sent is what was checked."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple

from msgspec import Raw, Struct

from jobyard.messages.codec import decode, encode
from jobyard_cli.fan_out.rows import Row

# A batch that fits one NATS message goes straight to a scheduler. The API adds a little to each job.
_BATCH_BYTES = 800_000
_BATCH_JOBS = 2_000


class Batch(NamedTuple):
    lines: list[int]
    body: bytes


class _Entry(Struct):
    args: Raw
    key: str | None = None


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.rows = 0
        self.last: Row | None = None

    def add(self, row: Row) -> None:
        key = b"" if row.key is None else b',"key":%b' % encode(row.key)
        self._file.write(b'%d "args":%b%b\n' % (row.line, row.args, key))
        self.rows += 1
        self.last = row

    def __iter__(self) -> Iterator[Row]:
        self._file.seek(0)
        for entry in self._file:
            line, _, members = entry.partition(b" ")
            job = decode(b"{%b}" % members, _Entry)
            yield Row(int(line), bytes(job.args), job.key)

    def mentions(self, words: re.Pattern[bytes]) -> bool:
        """Whether they occur anywhere, once all is in lower case. Far quicker than reading the rows."""
        self._file.seek(0)
        return any(words.search(entry.lower()) for entry in self._file)

    def batches(self, shared: bytes, identity: str, skip: int) -> Iterator[Batch]:
        """`shared` is the object with what all jobs have. `identity` and its number make a row's own key."""
        self._file.seek(0)
        opening = b'%b,"idempotency_key":"%b-' % (shared[:-1], identity.encode())
        lines: list[int] = []
        jobs: list[bytes] = []
        size = 0
        for number, entry in islice(enumerate(self._file, 1), skip, None):
            line, _, members = entry.partition(b" ")
            job = b'%b%d",%b}' % (opening, number, members[:-1])
            if jobs and (len(jobs) == _BATCH_JOBS or size + len(job) > _BATCH_BYTES):
                yield _batch(lines, jobs)
                lines, jobs, size = [], [], 0
            lines.append(int(line))
            jobs.append(job)
            size += len(job) + 1
        if jobs:
            yield _batch(lines, jobs)


def _batch(lines: list[int], jobs: list[bytes]) -> Batch:
    return Batch(lines, b'{"jobs":[%b]}' % b",".join(jobs))
