"""The commands that act on jobs, by id or by filter."""

from contextlib import suppress
from typing import Any, get_args

import click
from msgspec import Raw

from jobyard.errors import Conflict, Forbidden, Invalid, JobyardError, NotFound
from jobyard.messages.api import BulkCount, JobSummary
from jobyard.messages.codec import decode, encode
from jobyard.messages.fields import State
from jobyard.names import counted
from jobyard_cli.api import call, path
from jobyard_cli.jobs.filters import FILTERS, job_filter
from jobyard_cli.jobs.tables import print_jobs
from jobyard_cli.options import json_option, taking
from jobyard_cli.output import print_json

_EXPECTED_STATES = (*get_args(State), "unknown")
_SELECTION = [
    click.argument("ids", metavar="[ID]...", nargs=-1),
    *FILTERS,
    click.option("--all", "everything", is_flag=True, help="Act on all jobs whose state allows it."),
    click.option("--dry-run", is_flag=True, help="Only count the jobs that the filters select."),
    click.option("--as-of", metavar="TIME", help="From a dry run: act only on the jobs that it counted."),
    click.option(
        "--if-state", type=click.Choice(_EXPECTED_STATES), help="With ids: refuse a job in any other state."
    ),
    json_option,
]
_DONE = {
    "cancel": "canceled",
    "retry": "retried",
    "skip": "skipped",
    "delete": "deleted",
    "start": "made due now",
}


@click.command()
@taking(_SELECTION)
@click.option("--note", help="A reason, for the audit log.")
@click.option(
    "--notify",
    metavar="WHO",
    multiple=True,
    help="Mail admins, starter, content_owner or an address; may repeat. Only with ids.",
)
def cancel(notify: tuple[str, ...], **selection: Any) -> None:
    """End waiting jobs and stop running ones, by id or by filter."""
    if notify and not selection["ids"]:
        raise click.UsageError("--notify goes with job ids: a cancel by filter sends no mail")
    _act("cancel", notify=[each.strip() for given in notify for each in given.split(",")], **selection)


@click.command()
@taking(_SELECTION)
@click.option("--yes", "-y", is_flag=True, help="Do not ask about jobs whose effects may repeat.")
@click.option(
    "--from-step",
    metavar="NAME",
    help="With ids: a flow forgets this call and all after it, and makes them again.",
)
def retry(**selection: Any) -> None:
    """Put jobs that did not complete back in line, by id or by filter."""
    if selection["from_step"] is not None and not selection["ids"]:
        raise click.UsageError("--from-step goes with job ids")
    _act("retry", **selection)


@click.command()
@taking(_SELECTION)
@click.option("--note", help="A reason, for the audit log.")
def skip(**selection: Any) -> None:
    """Pass over jobs that wait or that block their lane, by id or by filter."""
    _act("skip", **selection)


@click.command()
@taking(_SELECTION)
def start(**selection: Any) -> None:
    """End the wait of scheduled, retrying or snoozed jobs, by id or by filter. Limits still hold.

    It ends a flow's sleep by id, or with --reason sleep.
    """
    _act("start", **selection)


@click.command()
@taking(_SELECTION)
def delete(**selection: Any) -> None:
    """End jobs at once, by id or by filter. They stay in the history. Running handlers are not stopped."""
    _act("delete", **selection)


def _by_id(action: str, help: str) -> click.Command:
    @click.command(action, help=help)
    @click.argument("ids", metavar="ID...", nargs=-1, required=True)
    @json_option
    def command(ids: tuple[str, ...], as_json: bool) -> None:
        _on_each(ids, action, None, as_json)

    return command


@click.command()
@click.argument("job_id", metavar="ID")
@click.argument("level", metavar="PRIORITY")
@json_option
def priority(job_id: str, level: str, as_json: bool) -> None:
    """Change a waiting job's priority: 0 to 100, lower first, or high, medium or low."""
    body = call(
        "PATCH", path("jobs", job_id), {"priority": int(level) if level.isdecimal() else level.lower()}
    )
    if as_json:
        print_json(body)
    else:
        print_jobs("Jobs", b"[%b]" % body, as_json)


def _act(
    action: str,
    *,
    ids: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    as_of: str | None,
    if_state: str | None,
    as_json: bool,
    note: str | None = None,
    notify: list[str] | None = None,
    yes: bool = False,
    from_step: str | None = None,
    **filters: Any,
) -> None:
    wanted = job_filter(filters)
    noted: dict[str, object] = {"note": note} if note else {}
    if ids and (wanted or everything or dry_run or as_of is not None):
        raise click.UsageError("with job ids, leave out filters, --all, --dry-run and --as-of")
    if if_state and not ids:
        raise click.UsageError("--if-state goes with job ids: a filter has --state")
    # --system widens a selection, so alone it is no filter.
    if not (ids or everything or wanted.keys() - {"system"}):
        raise click.UsageError("give job ids, a filter such as --app or --state, or --all")
    if action == "retry" and (held := _count_unknown(ids, wanted)):
        warning = f"{counted(held, 'job')} lost a server, and may have partly run: effects may repeat."
        if not (ids or "reason" in wanted):
            click.echo(f"{warning} Such jobs are left out, unless you add --reason unknown.", err=True)
        else:
            click.echo(warning, err=True)
            if not (yes or dry_run):
                click.confirm("Retry all the same (--yes does not ask)?", abort=True, err=True)
    if ids:
        _on_each(
            ids,
            action,
            noted | ({"notify": notify} if notify else {}),
            as_json,
            if_state=if_state,
            from_step=from_step,
        )
        return
    bulk = {"action": action, "filter": wanted, "dry_run": dry_run, "as_of": as_of, **noted}
    body = call("POST", "/jobs/bulk", bulk)
    if as_json:
        print_json(body)
    else:
        answer = decode(body, BulkCount)
        click.echo(f"{counted(answer.count, 'job')} {'would be ' if dry_run else ''}{_DONE[action]}.")
        if answer.as_of and answer.count:
            click.echo(f"To act on only these jobs, add --as-of {answer.as_of.isoformat()}", err=True)


def _count_unknown(ids: tuple[str, ...], wanted: dict[str, Any]) -> int:
    """How many of the selected jobs lost their server, so that nobody knows how far they got."""
    count = 0
    for job_id in ids:
        with suppress(NotFound):
            count += decode(call("GET", path("jobs", job_id)), JobSummary).reason == "unknown"
    if ids or wanted.get("reason", "unknown") != "unknown":
        return count
    asked = {"action": "retry", "filter": wanted | {"reason": "unknown"}, "dry_run": True}
    return decode(call("POST", "/jobs/bulk", asked), BulkCount).count


def _on_each(ids: tuple[str, ...], action: str, body: object, as_json: bool, **query: Any) -> None:
    """One job's refusal does not keep the action from the others."""
    done, refusals = [], []
    for job_id in ids:
        try:
            if action == "delete":
                done.append(Raw(call("DELETE", path("jobs", job_id), **query)))
            else:
                done.append(Raw(call("POST", path("jobs", job_id, action), body or None, **query)))
        except (Conflict, Forbidden, Invalid, NotFound) as refusal:
            refusals.append(str(refusal))
    if done or as_json:
        print_jobs("Jobs", encode(done), as_json)
    for job in decode(encode(done), list[JobSummary]):
        if action == "cancel" and job.cancel and job.cancel.no_address:
            click.echo(
                f"Job {job.id}: no mail address is known for {', '.join(job.cancel.no_address)}.", err=True
            )
    if refusals:
        raise JobyardError("\n".join(dict.fromkeys(refusals)))


COMMANDS = [
    *(cancel, retry, start, skip, delete, priority),
    _by_id("pause", "Hold waiting jobs. The jobs behind them in a lane wait too."),
    _by_id("resume", "Release paused jobs, and flows that are held because their code has changed."),
    _by_id("retry-children", "Retry the failed children of a flow that still waits for its other children."),
    _by_id("end-back-off", "End the back-offs that hold these jobs, for all jobs that share them."),
]
