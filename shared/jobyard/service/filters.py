"""Turns a filter on jobs into SQL. Users' text only ever goes into parameters."""

from dataclasses import dataclass, field
from typing import Self

from jobyard.messages.jobs import JobFilter

READY_REASONS = ("no_server", "no_slot")
"""Why a job that is due waits. These depend on the moment, so they are not stored."""

_SEARCHED = "concat_ws(' ', type, description, content ->> 'name', tenant, key, error)"


@dataclass
class Where:
    """Conditions on the columns of `jobyard.all_jobs`, all of which must hold."""

    conditions: list[str] = field(default_factory=list)
    values: dict[str, object] = field(default_factory=dict)

    def __str__(self) -> str:
        return " AND ".join(self.conditions) or "true"

    def add(self, condition: str, **values: object) -> Self:
        self.conditions.append(condition)
        self.values.update(values)
        return self

    def matching(self, wanted: JobFilter) -> Self:
        """For one of the `READY_REASONS`, this only narrows the jobs down to those that are due."""
        for column in ("app", "type", "task", "tenant", "queue", "key"):
            if (value := getattr(wanted, column)) is not None:
                self.add(f"{column} = ${column}", **{column: value})
        if wanted.state:
            self.add("state = ANY ($states)", states=wanted.state)
        if wanted.reason in READY_REASONS:
            self.add("state = 'waiting' AND due_at <= now()")
        elif wanted.reason:
            self.add(
                "reason = $reason AND (state <> 'waiting' OR due_at IS NULL OR due_at > now())",
                reason=wanted.reason,
            )
        labels = [label.partition("=") for label in wanted.label or ()]
        if names := [name for name, has_value, _ in labels if not has_value]:
            self.add("labels ?& $label_names", label_names=names)
        if pairs := [{name: value} for name, has_value, value in labels if has_value]:
            self.add("labels @> ALL ($labels::jsonb[])", labels=pairs)
        if wanted.content:
            self.add("content ->> 'name' = $content", content=wanted.content)
        if wanted.q:
            self.add(f'strpos(lower({_SEARCHED} COLLATE "default"), lower($q)) > 0', q=wanted.q)
        if wanted.since:
            self.add("created_at >= $since", since=wanted.since)
        if wanted.until:
            self.add("created_at < $until", until=wanted.until)
        if not wanted.system:
            self.add("NOT system")
        return self
