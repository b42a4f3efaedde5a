"""All that the checker may know. None of it is read from the database."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import msgspec

from jobyard.messages.events import Event

ENDINGS = ("completed", "failed", "timed_out", "canceled", "skipped")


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


class Seen(msgspec.Struct):
    """An event from the stream."""

    id: str
    name: str
    at: float
    data: dict


@dataclass
class Record:
    batches: list[Batch] = field(default_factory=list)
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

    def ended_at(self, job):
        return max(self.times(job, *ENDINGS), default=float("inf"))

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


def read_diaries(folder):
    runs = {}
    for path in folder.glob("*.diary"):
        for name, what, at, job in map(str.split, path.read_text().splitlines()):
            if what == "began":
                runs[name] = Run(name, int(job), path.stem, float(at))
            else:
                runs[name].ended, runs[name].how = float(at), what
    return list(runs.values())


def read_flow_notes(folder):
    notes = defaultdict(list)
    for path in folder.glob("*.flows"):
        for flow, what, name, value, at in map(str.split, path.read_text().splitlines()):
            notes[int(flow)].append(FlowNote(what, name, value, float(at)))
    return dict(notes)


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()
