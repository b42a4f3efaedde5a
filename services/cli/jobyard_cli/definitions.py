"""What apps, types, tasks, queues and limits have in common: settings, and for some a pause."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from jobyard.messages.codec import decode
from jobyard.messages.definitions import Definition, Pausable
from jobyard.messages.settings import TERMS, Kind, settings_class
from jobyard.messages.tenants import TenantView
from jobyard_cli.api import call, path
from jobyard_cli.options import json_option, taking
from jobyard_cli.output import print_facts, print_json, print_table
from jobyard_cli.setting_values import assignments

Reporter = Callable[[bytes, bool], None]

revision_option = click.option(
    "--if-revision",
    "revision",
    type=click.IntRange(min=0),
    help="Refuse if it has changed since this revision.",
)
PAUSE_OPTIONS = [
    click.option("--for", "span", metavar="DURATION", help="How long, such as 15m. [default: until resumed]"),
    click.option("--note", help="A reason, for the audit log."),
    revision_option,
]


def named(command: Any) -> Any:
    return click.argument("app")(click.argument("name")(json_option(command)))


def state_of(defined: Pausable | TenantView) -> str:
    return "paused" if defined.paused else "active"


def pause_facts(defined: Pausable | TenantView) -> dict[str, object]:
    facts: dict[str, object] = {"state": state_of(defined), "revision": defined.revision}
    if pause := defined.pause:
        facts |= {"paused_by": pause.by, "until": pause.until or "resumed", "note": pause.note}
    return facts


def report_settings(body: bytes, as_json: bool) -> None:
    if as_json:
        print_json(body)
        return
    found = decode(body, Definition)
    layers = (found.defaults, found.overrides, found.settings)
    rows = [[field, *(layer.get(field) for layer in layers)] for field in found.settings]
    for row in rows:
        # An empty list is a value, and a blank cell would say that there is no override.
        row[1:] = ["none" if value == [] else value for value in row[1:]]
    print_table("Settings", ["Field", "Default", "Override", "In force"], rows)


def report_pause(body: bytes, as_json: bool) -> None:
    if as_json:
        print_json(body)
        return
    found = decode(body, Pausable)
    print_facts({"name": found.name, **pause_facts(found), "warnings": found.warnings})


def report_pausable(body: bytes, as_json: bool) -> None:
    report_pause(body, as_json)
    if not as_json:
        report_settings(body, as_json)


def report_definition(body: bytes, as_json: bool) -> None:
    if not as_json:
        found = decode(body, Definition)
        print_facts({"name": found.name, "revision": found.revision, "warnings": found.warnings})
    report_settings(body, as_json)


@dataclass
class Commands:
    """Adds commands to the group of one kind of definition. `report` prints what the API answers."""

    group: click.Group
    kind: Kind
    report: Reporter

    def add_show(self) -> None:
        @self.group.command(help=f"Show the {self.kind}'s defaults, its overrides and the settings in force.")
        @self._naming
        def show(as_json: bool, **names: str) -> None:
            self.report(call("GET", self._route(**names)), as_json)

    def add_set_and_restore(self, example: str) -> None:
        @self.group.command(
            "set", help=f"Override settings, as in {example}. FIELD= restores that field's default."
        )
        @self._naming
        @click.argument("fields", metavar="FIELD=VALUE...", nargs=-1, required=True)
        @self._for_a_tenant
        @revision_option
        def set_fields(
            fields: tuple[str, ...],
            revision: int | None,
            as_json: bool,
            tenant: str | None = None,
            **names: str,
        ) -> None:
            values = assignments(fields, settings_class(names["app"], self.kind))
            route = f"{self._route(**names)}/settings"
            self._report_for(tenant, call("PATCH", route, values, revision, tenant=tenant), as_json)

        @self.group.command(help=f"Clear all of the {self.kind}'s own overrides.")
        @self._naming
        @self._for_a_tenant
        def restore(as_json: bool, tenant: str | None = None, **names: str) -> None:
            self._report_for(
                tenant, call("DELETE", f"{self._route(**names)}/settings", tenant=tenant), as_json
            )

    def add_pause_and_resume(self) -> None:
        @self.group.command(help=f"Stop starting the {self.kind}'s jobs. New jobs are accepted, and wait.")
        @named
        @taking(PAUSE_OPTIONS)
        def pause(
            span: str | None, note: str | None, revision: int | None, as_json: bool, **names: str
        ) -> None:
            report_pause(
                call("POST", f"{self._route(**names)}/pause", {"for": span, "note": note}, revision), as_json
            )

        @self.group.command(help=f"End a {self.kind}'s pause.")
        @named
        @revision_option
        def resume(revision: int | None, as_json: bool, **names: str) -> None:
            report_pause(call("POST", f"{self._route(**names)}/resume", None, revision), as_json)

    def _report_for(self, tenant: str | None, body: bytes, as_json: bool) -> None:
        if as_json or not tenant:
            self.report(body, as_json)
            return
        found = decode(body, Definition)
        print_facts({"name": found.name, "tenant": tenant, "revision": found.revision})
        rows = [[field, found.defaults.get(field), found.overrides.get(field)] for field in TERMS[self.kind]]
        print_table("Terms", ["Field", "Other tenants", "Its own"], rows)

    def _for_a_tenant(self, command: Any) -> Any:
        if self.kind not in TERMS:
            return command
        fields = " or ".join(TERMS[self.kind])
        return click.option("--tenant", help=f"Only for this tenant, who can have its own {fields}.")(command)

    def _naming(self, command: Any) -> Any:
        return click.argument("app")(json_option(command)) if self.kind == "app" else named(command)

    def _route(self, app: str, name: str = "") -> str:
        return path("apps", app) if self.kind == "app" else path("apps", app, f"{self.kind}s", name)
