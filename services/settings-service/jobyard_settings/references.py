"""Checks the settings that name other definitions."""

from collections.abc import Mapping

from jobyard import layers
from jobyard.errors import Invalid
from jobyard.messages.settings import Kind, Settings, TaskSettings
from jobyard.names import unknown
from jobyard.service.catalog import Catalog


def check_references(catalog: Catalog, changed: Mapping[tuple[Kind, str], Settings]) -> None:
    """`changed` holds the settings that are about to come into force."""
    afters = {
        name: settings.after for (_, name), settings in changed.items() if isinstance(settings, TaskSettings)
    }
    for name, after in afters.items():
        if after and after != catalog.after_of(name):
            if after not in catalog.tasks and after not in afters:
                raise Invalid(f"after: {unknown('task', after, catalog.tasks)}")
            layers.check_after(name, lambda each: afters[each] if each in afters else catalog.after_of(each))
