"""Turns a filter on jobs into SQL. Users' text only ever goes into parameters."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from jobyard.messages.commands import BulkVerb
from jobyard.messages.jobs import JobFilter

_DUE = "due_at <= now()"
_LANE = "app, queue, coalesce(lane_tenant, ''), coalesce(key, '')"
IN_BLOCKED_LANE = f"({_LANE}) IN (SELECT {_LANE} FROM jobyard.jobs WHERE lane_role = 'blocking')"

RANK_IN_BULK = (
    "CASE WHEN queue IS NULL THEN id"
    " ELSE max(id) OVER (PARTITION BY queue, key ORDER BY lane_position, id) END"
)
"""By id, which puts a job behind its dependencies, as far as each lane's own order allows."""

PASSING_REASONS = {
    "no_server": _DUE,
    "no_slot": _DUE,
    "concurrency_limit": _DUE,
    "rate_limit": f"({_DUE} OR reason = 'rate_limit')",
    "paused": "true",
    "blocked": f"reason = 'queue' AND {IN_BLOCKED_LANE}",
    "queue": f"reason = 'queue' AND NOT {IN_BLOCKED_LANE}",
    "scheduled": "reason = 'scheduled'",
    "debounce": "reason = 'debounce'",
    "retry": "reason = 'retry'",
    "sleep": "reason = 'sleep'",
    "signal": "reason = 'signal'",
}
"""The reasons to wait that depend on the moment, each with what its jobs' rows have in common."""

STILL_OF_ITS_GROUP = "(state NOT IN ('failed', 'timed_out') OR finished_at = failed_at)"
"""For a job joined with `job_errors`. One that has just failed again is in no group until that is counted."""

_SEARCHED = "concat_ws(' ', type, description, content ->> 'name', tenant, key, error)"
_BLOCKING = "lane_role = 'blocking'"
_UNDO_FAILED = "id = ANY (ARRAY(SELECT id FROM jobyard.finished_jobs WHERE flow ? 'undo_failed'))"
_MAY: dict[BulkVerb, str] = {
    "retry": (
        "state IN ('failed', 'timed_out', 'canceled', 'skipped') AND reason IS DISTINCT FROM 'duplicate'"
    ),
    "cancel": "state IN ('waiting', 'running') AND stop IS NULL",
    "skip": "state = 'waiting' OR lane_role IS NOT NULL AND state <> 'running'",
    "delete": "state IN ('waiting', 'running') OR lane_role IS NOT NULL",
    "start": "state = 'waiting' AND run_at > now()",
}


@dataclass
class Where:
    """Conditions on the columns of `jobyard.all_jobs`, all of which must hold."""

    conditions: list[str] = field(default_factory=list)
    values: dict[str, object] = field(default_factory=dict)
    pinned: set[str] = field(default_factory=set)
    """The columns that can have only one value."""
    scope: str = "true"
    """Those of the conditions that say which jobs the reader may see."""

    def __str__(self) -> str:
        return " AND ".join(self.conditions) or "true"

    def add(self, condition: str, **values: object) -> Self:
        self.conditions.append(f"({condition})")
        self.values.update(values)
        return self

    def one_of(self, column: str, values: Sequence[object]) -> Self:
        if len(values) == 1:
            self.pinned.add(column)
        name = f"value_{len(self.values)}"
        return self.add(f"{column} = ANY (${name})", **{name: values})

    def allowing(self, verb: BulkVerb, wanted: JobFilter) -> Self:
        """To retry a duplicate or a held job may repeat its effects, so those must be asked for by name.

        The same goes for ending flows' sleeps.
        """
        if verb == "start" and wanted.reason == "sleep":
            return self
        by_name = verb == "retry" and wanted.reason in ("unknown", "duplicate")
        return self if by_name else self.add(_MAY[verb])

    def as_of(self, moment: datetime, verb: BulkVerb) -> Self:
        """Leaves out the jobs that have come or ended since, and for a retry or a start any that ran."""
        unfinished = {"retry": "started_at", "start": "started_at, created_at"}.get(verb, "created_at")
        return self.add(f"coalesce(finished_at, {unfinished}) <= $as_of", as_of=moment)

    def matching(self, wanted: JobFilter, aliases: Collection[str] = ()) -> Self:
        """All but what `Situation.narrowed` adds: the task, and the rest of one of the `PASSING_REASONS`.

        `aliases` are the earlier names of the filter's type.
        """
        if wanted.parent:
            # A job does not give away a parent that is outside the reader's scope.
            self.add(
                f"NOT EXISTS (SELECT FROM jobyard.all_jobs WHERE id = $parent AND ({self.scope}) IS NOT true)"
            )
            self.add("parent = $parent", parent=wanted.parent).pinned.add("parent")
        if wanted.undo_failed is not None:
            self.add(_UNDO_FAILED if wanted.undo_failed else f"NOT {_UNDO_FAILED}")
        if wanted.type:
            self.one_of("type", [wanted.type, *aliases])
        for column in ("app", "tenant", "queue", "key"):
            if (value := getattr(wanted, column)) is not None:
                self.one_of(column, [value])
        if wanted.states == ["completed"]:
            self.add("state = 'completed'")
        elif wanted.states:
            self.one_of("state", wanted.states)
        if wanted.reason in PASSING_REASONS:
            self.add(f"state = 'waiting' AND {PASSING_REASONS[wanted.reason]}")
        elif wanted.reason == "unknown":
            # Such a job keeps its token, so the small index of leased jobs finds it.
            self.add("state = 'waiting' AND reason = 'unknown' AND token IS NOT NULL")
        elif wanted.reason:
            self.one_of("reason", [wanted.reason])
        if wanted.blocking is not None:
            self.add(_BLOCKING if wanted.blocking else f"({_BLOCKING}) IS NOT true")
        labels = [label.partition("=") for label in wanted.labels]
        if names := [name for name, has_value, _ in labels if not has_value]:
            self.add("labels ?& $label_names", label_names=names)
        if pairs := [{name: value} for name, has_value, value in labels if has_value]:
            # Only the first half can use the index.
            self.add("labels @> $label AND labels @> ALL ($labels::jsonb[])", label=pairs[0], labels=pairs)
        if wanted.content:
            # The second condition leaves out the runs of deleted tasks.
            self.one_of("content_name", [wanted.content]).add("content IS NOT NULL")
        if wanted.q:
            self.add(f'strpos(lower({_SEARCHED} COLLATE "default"), lower($q)) > 0', q=wanted.q)
        if wanted.since:
            self.add("created_at >= $since", since=wanted.since)
        if wanted.until:
            self.add("created_at < $until", until=wanted.until)
        if wanted.after:
            self.add("coalesce(finished_at, created_at) >= $after", after=wanted.after)
        if wanted.before:
            self.add("coalesce(finished_at, created_at) < $before", before=wanted.before)
        if wanted.error_group:
            in_group = f"job_id = id AND group_id = $error_group AND {STILL_OF_ITS_GROUP}"
            self.add(
                f"EXISTS (SELECT FROM jobyard.job_errors WHERE {in_group})", error_group=wanted.error_group
            )
        if not wanted.system:
            self.add("NOT system")
        return self
