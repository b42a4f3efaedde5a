"""The fields of a settings form, made from the settings' own struct."""

from dataclasses import dataclass
from functools import cache

from msgspec import inspect

from jobyard.durations import Duration
from jobyard.messages.field_types import field_types
from jobyard.messages.settings import Settings

_GROUPS = {
    "General": {
        "title": "The name that the dashboard shows.",
        "description": "What it is for.",
        "group": "Where it is listed.",
        "enabled": "When off, it makes no runs. A run that has started finishes.",
        "cycle": "The shortest interval of a task, from 50 ms to 1 h.",
        "fair": "Whether tenants take turns within a priority.",
        "allow_run_now": "When off, only admins may run a task now.",
        "notify": "Who gets mail when a task pauses or is suspended. Separate addresses with commas.",
        "tenant_max_waiting": "Most waiting jobs of each tenant. Further enqueues are refused.",
        "audit_retention": "How long audit records are kept.",
        "event_retention": "How long the events of all apps are kept for subscribers that are away.",
        "block_on_failure": "A job whose last attempt fails blocks its lane until it is retried or skipped.",
        "block_on_timeout": "The same for a job whose last attempt times out.",
        "rate_limit": "Most starts an hour in each lane. 0 starts nothing.",
        "rate": "Most starts in a period, like 100/1m.",
        "per_tenant": "Whether each tenant has its own lanes in a queue, or its own count under a limit.",
    },
    "Schedule": {
        "every": "The least wait after a run ends. It takes the place of cron.",
        "cron": "Five fields, like 0 9 * * MON-FRI. It takes the place of every.",
        "timezone": "The zone of cron, like Europe/Berlin.",
        "after": "Another task. Each time that one completes, this one is due.",
    },
    "When runs fail": {
        "auto_pause": "Whether it pauses when too many recent runs have failed.",
        "failure_threshold": "The percentage of failed runs at which it pauses.",
        "min_runs": "The fewest runs in the window that can pause it.",
        "error_window": "How far back it looks.",
        "error_pause": "How long it pauses before a trial run.",
        "suspend_after": "After this many failures in a row, it stops until resumed. 0 is never.",
    },
    "Order and limits": {
        "priority": "0 to 100, lower first; or high, medium or low.",
        "slots": "How many slots a job takes: a number, 0 for a poller, or auto.",
        "max_slots": "Lowers the number of slots.",
        "concurrency": "Most jobs running at once, on all servers.",
        "tenant_concurrency": "Most jobs running at once for each tenant.",
        "limit": "The names of its shared limits, with commas between them.",
        "queue": "The queue that its jobs line up in.",
        "key_field": "An argument. Each of its values gets its own lane, or its own count under a limit.",
    },
    "Attempts": {
        "attempts": "How often a job is tried before it fails.",
        "backoff": "The wait before the second attempt. It doubles each time.",
        "max_backoff": "The longest wait between attempts.",
        "timeout": "For one attempt. 0 is none.",
        "run_timeout": "For a whole run, retries included. 0 is none.",
        "on_lost": "What becomes of a job whose server is lost.",
        "cancelable": "Whether a running job can be canceled.",
    },
    "History": {
        "retention": "How long a finished job is kept.",
        "events": "Which events it has: outcomes leaves out queued and started, and failures also completed.",
        "system": "When on, only admins see its jobs.",
    },
}


@dataclass
class Field:
    """`sent_as` tells `forms.js` how to turn its text into JSON."""

    name: str
    help: str
    sent_as: str
    choices: tuple[object, ...]
    is_duration: bool


@cache
def fields_of(kind: type[Settings]) -> dict[str, list[Field]]:
    """In groups. A setting that no group names goes into the first."""
    types = dict(field_types(kind))
    groups = {
        title: [_field(name, help, types.pop(name)) for name, help in group.items() if name in types]
        for title, group in _GROUPS.items()
    }
    groups["General"] += [_field(name, "", alternatives) for name, alternatives in types.items()]
    return {title: fields for title, fields in groups.items() if fields}


def without(groups: dict[str, list[Field]], names: set[str]) -> dict[str, list[Field]]:
    kept = {title: [each for each in fields if each.name not in names] for title, fields in groups.items()}
    return {title: fields for title, fields in kept.items() if fields}


def _field(name: str, help: str, types: list[inspect.Type]) -> Field:
    match types:
        case [inspect.BoolType()]:
            return Field(name, help, "flag", ("on", "off"), False)
        case [inspect.LiteralType(values=values)]:
            return Field(name, help, "text", values, False)
        case [inspect.ListType(), *_]:
            return Field(name, help, "list", (), False)
    takes_numbers = any(isinstance(each, inspect.IntType | inspect.FloatType) for each in types)
    return Field(
        name, help, "number" if takes_numbers else "text", (), types == [inspect.CustomType(Duration)]
    )
