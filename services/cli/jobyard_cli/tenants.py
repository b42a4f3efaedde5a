"""`jobyard tenants`."""

import click

from jobyard.messages.codec import decode, encode
from jobyard.messages.tenants import Deletion, TenantView
from jobyard.names import counted, quoted
from jobyard_cli.api import call, items_of_apps, path
from jobyard_cli.definitions import PAUSE_OPTIONS, pause_facts, revision_option, state_of
from jobyard_cli.options import json_option, taking
from jobyard_cli.output import print_facts, print_json, print_table, printable

_NAMING = [click.argument("app"), click.argument("tenant"), json_option]


@click.group()
def tenants() -> None:
    """Show a tenant's own limits (its terms), pause it, or delete it.

    To change its terms, give --tenant to `apps set`, `types set` or `limits set`.
    """


@tenants.command("list")
@click.argument("app", required=False)
@json_option
def list_tenants(app: str | None, as_json: bool) -> None:
    """List the tenants that have terms of their own or a pause. `figures tenants` lists all."""
    body = items_of_apps(app, "tenants")
    if as_json:
        print_json(body)
        return
    rows = [
        [each.app, each.tenant, state_of(each), [f"{t.name} {t.field}={t.override}" for t in each.terms]]
        for each in decode(body, list[TenantView])
    ]
    print_table("Tenants", ["App", "Tenant", "State", "Own terms"], rows)


@tenants.command()
@taking(_NAMING)
def show(app: str, tenant: str, as_json: bool) -> None:
    """Show a tenant's limits and quota, and whether it is paused."""
    _report(call("GET", path("apps", app, "tenant"), tenant=tenant), as_json)


@tenants.command()
@taking([*_NAMING, *PAUSE_OPTIONS])
def pause(
    app: str, tenant: str, span: str | None, note: str | None, revision: int | None, as_json: bool
) -> None:
    """Stop starting the tenant's jobs. New jobs are accepted, and wait."""
    route = path("apps", app, "tenant", "pause")
    _report(call("POST", route, {"for": span, "note": note}, revision, tenant=tenant), as_json)


@tenants.command()
@taking([*_NAMING, revision_option])
def resume(app: str, tenant: str, revision: int | None, as_json: bool) -> None:
    """End a tenant's pause."""
    _report(call("POST", path("apps", app, "tenant", "resume"), None, revision, tenant=tenant), as_json)


@tenants.command()
@click.argument("tenant")
@click.option("--app", help="Only in this app. Without it, in all.")
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@json_option
def delete(tenant: str, app: str | None, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Cancel all of a tenant's work, and delete its jobs, logs, tasks, terms, tokens and figures for good.

    First stop your code from enqueuing for the tenant, because new jobs are still accepted. The command waits
    for running handlers to stop, even those that are not cancelable. If it breaks off, run it again.

    Undo jobs are canceled too. What flows have stored is deleted within a minute. A token is revoked only
    if it reaches no other tenant.

    These stay: the audit records of this deletion, the answers that are kept for 24 hours so that requests
    can be repeated, events and mail until their retention ends, and your backups. Another tenant's flow keeps
    the results of this tenant's children, and may still start children that it has stored.
    """

    def ask(*, dry_run: bool = False) -> Deletion:
        return decode(call("DELETE", "/tenant", tenant=tenant, app=app, dry_run=dry_run), Deletion)

    found = ask(dry_run=True) if dry_run or not yes else Deletion()
    if not (dry_run or yes) and (found.apps or found.tokens):
        click.confirm(f"Delete {_summary(tenant, found)}? This cannot be undone", abort=True, err=True)
    if not dry_run:
        found = ask()
    while not (dry_run or found.done):
        waits = f" Waiting for the end of: {', '.join(map(str, found.waits_for))}." if found.waits_for else ""
        click.echo(f"{counted(found.jobs, 'job')} deleted so far.{waits}", err=True)
        more = ask()
        found.jobs, found.tasks = found.jobs + more.jobs, found.tasks + more.tasks
        found.done, found.waits_for = more.done, more.waits_for
    if as_json:
        print_json(encode(found))
        return
    if found.apps or found.tokens:
        click.echo(f"{'Would delete' if dry_run else 'Deleted'} {_summary(tenant, found)}.")
    else:
        click.echo(printable(f"The tenant {quoted(tenant)} has no jobs, tasks, terms or tokens."))
    if found.shared_tokens:
        click.echo(
            printable(f"These tokens name it, but reach more, and stay: {', '.join(found.shared_tokens)}")
        )


def _summary(tenant: str, found: Deletion) -> str:
    amounts = f"{counted(found.jobs, 'job')}, {counted(found.tasks, 'task')}"
    amounts += f" and {counted(len(found.tokens), 'token')}"
    return printable(f"the tenant {quoted(tenant)} from {', '.join(found.apps) or 'no app'}, with {amounts}")


def _report(body: bytes, as_json: bool) -> None:
    if as_json:
        print_json(body)
        return
    found = decode(body, TenantView)
    print_facts({"tenant": found.tenant, **pause_facts(found)})
    rows = [
        [f"{each.kind} {each.name}", each.field, each.usual, each.override]
        for each in found.terms
        if (each.usual, each.override) != (None, None)
    ]
    print_table("Terms", ["Of", "Field", "Other tenants", "Its own"], rows)
