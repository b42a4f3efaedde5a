"""Checks the settings that name other definitions."""

from collections.abc import Mapping

from jobyard import layers
from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.messages.settings import Kind, Settings, TaskSettings, TypeSettings
from jobyard.names import unknown
from jobyard_server.catalog.catalog import Catalog

_NAMING_FIELDS: tuple[Kind, ...] = ("queue", "limit")


def check_references(catalog: Catalog, changed: Mapping[tuple[Kind, str], Settings]) -> None:
    """`changed` holds the settings that are about to come into force."""
    for (_, name), settings in changed.items():
        for kind in _NAMING_FIELDS:
            if (named := getattr(settings, kind, None)) and named not in catalog.of_kind(kind):
                raise Invalid(f"{kind}: {unknown(kind, named, catalog.of_kind(kind))}")
        if (
            isinstance(settings, TypeSettings)
            and settings.key_field
            and (schema := catalog.types[name].args_schema)
        ):
            layers.check_key_field(settings.key_field, decode(schema, dict))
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
