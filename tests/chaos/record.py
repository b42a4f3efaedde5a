"""All that the checker may know. None of it is read from the database."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import msgspec

from jobyard.messages.events import Event

ENDINGS = ("completed", "failed", "timed_out", "canceled", "skipped")
ROUNDING = 1e-5
"""Times pass through floats and microseconds."""


@dataclass
class Batch:
    """What a client sent, in the form of `POST /jobs/batch`. Without `ids`, it never learned the answer."""

    jobs: list[dict]
    sent_at: float
    told_at: float | None = None
    ids: list[int] | None = None


@dataclass
class Run:
    """One call of a handler, from its diary. One that was killed has no end."""

    name: str
    job: int
    server: str
    began: float
    ended: float | None = None
    how: str | None = None
    given: str = "-"
    """The fingerprint of its order, or its document's version."""


class FlowNote(NamedTuple):
    """That a flow's step `ran`, or what its handler `got` from a call."""

    what: str
    name: str
    value: str
    at: float


class Told(NamedTuple):
    """What a client was told of a job once all had ended."""

    state: str
    result: str | None
    """The name of the run that gave it."""
    order: dict | None = None

    @classmethod
    def of(cls, state, result):
        return cls(state, result["run"], result["order"]) if isinstance(result, dict) else cls(state, result)


class Recovery(NamedTuple):
    """From when the last fault of a group was mended."""

    faults: list[str]
    seconds: float
    slowest: str


class Seen(msgspec.Struct):
    """An event from the stream."""

    id: str
    name: str
    at: float
    data: dict


@dataclass
class Record:
    batches: list[Batch] = field(default_factory=list)
    edits: dict[str, list[Batch]] = field(default_factory=dict)
    """Each document's debounced enqueues, one after another. The place of each is its version."""
    cancels: dict[int, float | None] = field(default_factory=dict)
    """The jobs that a client asked to cancel, and when it was told that this was done."""
    signals: dict[int, dict[int, bool]] = field(default_factory=dict)
    """Each flow's votes in the order sent, and whether the client was told that each was accepted."""
    flow_notes: dict[int, list[FlowNote]] = field(default_factory=dict)
    told: dict[int, Told] = field(default_factory=dict)
    totals: dict[str, int] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    events: list[Seen] = field(default_factory=list)
    """In the stream's order, with any repeats."""
    heard: dict[str, list[str]] = field(default_factory=dict)
    """For each subscriber's name, the ids of the events that it handled, in order and with any repeats."""
    shut_down: set[str] = field(default_factory=set)
    """The servers that were sent SIGTERM."""
    killed: set[str] = field(default_factory=set)
    held_ahead: dict[str, set[int]] = field(default_factory=dict)
    """The jobs that each server has held beyond its slots."""
    overlaps_of_failed_commits: int = 0
    """Turns that changed jobs on top of the changes of one whose commit then failed."""
    stopped_tasks: list[str] = field(default_factory=list)
    """Those that were not seen to run after the last fault."""
    migrated_at: float | None = None
    recoveries: list[Recovery] = field(default_factory=list)

    def add_events(self, messages):
        for event in map(msgspec.json.Decoder(Event).decode, messages):
            if event.data.get("app") == "chaos":
                self.events.append(
                    Seen(event.id, event.type.removeprefix("jobyard."), event.time.timestamp(), event.data)
                )

    # The rest is for the finished record.

    @cached_property
    def distinct_events(self):
        first = {}
        for event in self.events:
            first.setdefault(event.id, event)
        return list(first.values())

    @cached_property
    def stories(self):
        """Each job's events."""
        stories = defaultdict(list)
        for event in self.distinct_events:
            if event.name.startswith("job."):
                stories[event.data["id"]].append(event)
        return dict(stories)

    def times(self, job, *names):
        return [event.at for event in self.stories.get(job, ()) if event.name.removeprefix("job.") in names]

    def state(self, job):
        """As a client was told at the end."""
        return self.told[job].state if job in self.told else "unknown"

    def ended_at(self, job):
        return max(self.times(job, *ENDINGS), default=float("inf"))

    def losses_ahead(self, job):
        """How often it was lost while it was held ahead. One turn then writes both events."""
        return sum(
            (first.name, second.name, first.at) == ("job.started", "job.lost", second.at)
            for first, second in pairwise(self.stories.get(job, ()))
        )

    def waits(self, job):
        """How often it has ended a stretch of running to wait, as a flow."""
        return min(len(self.times(job, "queued")) - 1, sum(run.how == "waited" for run in self.runs_of(job)))

    def hand_backs(self, job):
        queued_again = len(self.times(job, "queued")) - 1
        return min(queued_again, sum(run.server in self.shut_down for run in self.runs_of(job)))

    @cached_property
    def accepted(self):
        """Each accepted job's batch, and its entry in that."""
        return {
            job: (batch, entry)
            for batch in self.batches
            if batch.ids
            for job, entry in zip(batch.ids, batch.jobs, strict=True)
        }

    @cached_property
    def _runs_by_job(self):
        runs = defaultdict(list)
        for run in self.runs:
            runs[run.job].append(run)
        return runs

    def runs_of(self, job):
        return self._runs_by_job.get(job, [])

    def deciding_run(self, job):
        """The run whose result the job has."""
        return next(
            (run for run in self.runs_of(job) if job in self.told and run.name == self.told[job].result), None
        )

    def leased_runs(self, job):
        """Those that are known to have had their lease to their end. A lost one may overlap with anything."""
        runs = filter(None, [self.deciding_run(job)]) if self.times(job, "lost") else self.runs_of(job)
        return [run for run in runs if run.ended]

    def of_type(self, name):
        return [job for job, story in self.stories.items() if story[0].data["type"] == name]


def read_lines(path):
    """The words of each whole line."""
    return [line.split() for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def read_held_ahead(folder):
    paths = folder.glob("*.ahead")
    return {path.stem: {int(job) for line in read_lines(path) for job in line} for path in paths}


def read_diaries(folder):
    runs = {}
    for path in folder.glob("*.diary"):
        for name, what, at, given, job in read_lines(path):
            if what == "began":
                runs[name] = Run(name, int(job), path.stem, float(at), given=given)
            else:
                runs[name].ended, runs[name].how = float(at), what
    return list(runs.values())


def read_flow_notes(folder):
    notes = defaultdict(list)
    for path in folder.glob("*.flows"):
        for flow, what, name, value, at in read_lines(path):
            notes[int(flow)].append(FlowNote(what, name, value, float(at)))
    return dict(notes)


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()
