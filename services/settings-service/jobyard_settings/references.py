"""Checks the settings that name other definitions."""

from collections.abc import Mapping
from typing import Any

from jobyard import layers
from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.messages.settings import Kind, Settings, TaskSettings
from jobyard.names import unknown
from jobyard_server.catalog.catalog import Catalog


def check_references(catalog: Catalog, changed: Mapping[tuple[Kind, str], Settings]) -> None:
    """`changed` holds the settings that are about to come into force."""
    for settings in changed.values():
        if (queue := getattr(settings, "queue", None)) and queue not in catalog.queues:
            raise Invalid(f"queue: {unknown('queue', queue, catalog.queues)}")
        for limit in getattr(settings, "limits", ()):
            if limit not in catalog.limits:
                raise Invalid(f"limit: {unknown('limit', limit, catalog.limits)}")
    _check_key_fields(catalog, changed)
    afters = {name: each.after for (_, name), each in changed.items() if isinstance(each, TaskSettings)}
    for name, after in afters.items():
        if after and after != catalog.after_of(name):
            if after not in catalog.tasks and after not in afters:
                raise Invalid(f"after: {unknown('task', after, catalog.tasks)}")
            try:
                layers.check_after(name, lambda each: afters.get(each, catalog.after_of(each)))
            except Invalid:
                # The tasks in between may be another tenant's.
                raise Invalid(
                    f"after: these tasks would run in a circle: {after} runs after {name}"
                ) from None


def _check_key_fields(catalog: Catalog, changed: Mapping[tuple[Kind, str], Any]) -> None:
    for name, type in catalog.types.items():
        settings, has_changed = changed.get(("type", name), type.settings), ("type", name) in changed
        fields = {"": settings.key_field} if has_changed else {}
        for limit in settings.limits:
            if limit in catalog.limits and (has_changed or ("limit", limit) in changed) and not type.alias_of:
                of_limit = changed.get(("limit", limit), catalog.limits[limit].settings)
                fields[f"the type {name} is under the limit {limit}: "] = of_limit.key_field
        for whose, field in fields.items():
            if field and type.args_schema:
                layers.check_key_field(field, decode(type.args_schema, dict), whose)
