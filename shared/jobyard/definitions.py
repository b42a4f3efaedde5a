"""What an app's code has declared so far, and the checks that need all of it."""

from collections.abc import Callable, Mapping
from typing import Any

from jobyard import layers
from jobyard.errors import Invalid
from jobyard.messages.declarations import Declaration, Declared
from jobyard.messages.settings import Kind, TypeSettings
from jobyard.names import by_name, check_name, unknown


class Definitions:
    def __init__(self, app: str) -> None:
        self._app = app
        self._declared: dict[tuple[Kind, str], Declared] = {}

    def add(self, kind: Kind, name: str, settings: Mapping[str, object]) -> Declared:
        if (kind, check_name(kind, name)) in self._declared:
            raise Invalid(
                f'app {self._app} has a {kind} named "{name}" already: give one of them another `name`'
            )
        defaults = layers.declared_defaults(self._app, kind, name, by_name(settings))
        declared = self._declared[kind, name] = Declared(kind=kind, name=name, defaults=defaults)
        return declared

    def declaration(
        self, version: str | None, args_schema_of: Callable[[str], dict[str, Any]]
    ) -> Declaration:
        afters = {}
        for (kind, name), declared in self._declared.items():
            if kind == "type":
                declared.args_schema = args_schema_of(name)
                self._check_references(declared)
            elif kind == "task":
                afters[name] = declared.defaults.get("after")
        for name, after in afters.items():
            if after and after not in afters:
                raise Invalid(f"task {name}: after: {unknown('task', after, afters)}")
            layers.check_after(name, afters.get)
        return Declaration.of(version, [self._declared[key] for key in sorted(self._declared)])

    def _check_references(self, declared: Declared) -> None:
        try:
            settings, schema = layers.checked(declared.defaults, TypeSettings), declared.args_schema or {}
            if settings.queue:
                self._find("queue", settings.queue)
            if settings.key_field:
                layers.check_key_field(settings.key_field, schema)
            for name in settings.limits:
                if field := self._find("limit", name).defaults.get("key_field"):
                    layers.check_key_field(field, schema, f"for the limit {name}: ")
        except Invalid as error:
            raise Invalid(f"type {declared.name}: {error}") from None

    def _find(self, kind: Kind, name: str) -> Declared:
        if (kind, name) not in self._declared:
            known = [each for its_kind, each in self._declared if its_kind == kind]
            raise Invalid(f"{kind}: {unknown(kind, name, known, f'Declare it with app.{kind}(...)')}")
        return self._declared[kind, name]
