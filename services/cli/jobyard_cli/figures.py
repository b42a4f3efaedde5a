"""`jobyard figures`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import click

from jobyard.durations import Duration
from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.messages.figures import MOST_HOURS, Ended, Figures, Summary, TenantFigures, TypeFigures
from jobyard.names import as_percent
from jobyard_cli.api import call, first_items
from jobyard_cli.options import json_option, limit_option, taking
from jobyard_cli.output import cell, print_facts, print_json, print_table, span


def _hours(_: click.Context, __: click.Parameter, text: str) -> int:
    try:
        hours = Duration.parse(text) / timedelta(hours=1)
    except Invalid as error:
        raise click.BadParameter(str(error)) from None
    if not (hours.is_integer() and 1 <= hours <= MOST_HOURS):
        raise click.BadParameter("give whole hours or days, from 1h to 30d")
    return int(hours)


past_option = click.option(
    "--past",
    "hours",
    metavar="SPAN",
    default="24h",
    show_default=True,
    callback=_hours,
    help="How far back to look, from 1h to 30d.",
)
SELECTION = [
    click.option("--app"),
    past_option,
    click.option("--system", is_flag=True, help="Include system jobs."),
    json_option,
]
_LISTING = [*SELECTION, click.option("--search", "-q", "q", help="Text in the name."), limit_option(50)]
_ENDED = ["Completed", "Failed", "Retries", "Failure rate", "Wait p50", "Wait p95", "Run p50", "Run p95"]
_SUMMARY = ["Waiting", "Running", "Share of slots", "Completed an hour", *_ENDED]


@click.group()
def figures() -> None:
    """Throughput, failure rates and percentiles of types and tenants, over up to 30 days."""


@figures.command()
@click.option("--tenant", help="Count only this tenant's jobs.")
@taking(_LISTING)
def types(limit: int, as_json: bool, **query: Any) -> None:
    """List the types with their figures."""
    body, has_more = first_items("/figures/types", limit, **query)
    if as_json:
        print_json(body)
        return
    rows = decode(body, list[TypeFigures])
    cells = [[each.app, each.type, *_summary(each)] for each in rows]
    print_table(_title("Types", rows[:1], has_more), ["App", "Type", *_SUMMARY], cells)


@figures.command()
@taking(_LISTING)
def tenants(limit: int, as_json: bool, **query: Any) -> None:
    """List the tenants with their figures, those with the most unfinished jobs first."""
    body, has_more = first_items("/figures/tenants", limit, **query)
    if as_json:
        print_json(body)
        return
    rows = decode(body, list[TenantFigures])
    cells = [[each.tenant, *_summary(each)] for each in rows]
    print_table(_title("Tenants", rows[:1], has_more), ["Tenant", *_SUMMARY], cells)


@figures.command()
@click.option("--type")
@click.option("--tenant")
@taking(SELECTION)
def show(as_json: bool, **query: Any) -> None:
    """Show a type's or a tenant's figures period by period, with releases and a tenant's limits."""
    body = call("GET", "/figures", **query)
    if as_json:
        print_json(body)
        return
    found = decode(body, Figures)
    print_facts({"since": found.since} | dict(zip(_SUMMARY, _summary(found), strict=True)))
    if query["tenant"]:
        limits = [[each.app, each.type, each.description, each.holds] for each in found.limits]
        print_table("Limits", ["App", "Type", "Limit", "Jobs held back"], limits)
    rows, length = [], timedelta(seconds=found.period_seconds)
    for period in found.periods:
        began = [
            f"{each.app} {each.version}"
            for each in found.releases
            if timedelta() <= each.at - period.start < length
        ]
        if began or period.completed or period.failed or period.retries:
            rows.append([period.start, *_ended(period), began])
    print_table(f"Periods of {span(found.period_seconds)}", ["From", *_ENDED, "Releases"], rows)


def _title(word: str, first: Sequence[Summary], has_more: bool) -> str:
    since = "".join(f" since {cell(each.since)}" for each in first)
    return word + since + (" (there are more: raise --limit)" if has_more else "")


def _summary(found: Summary) -> list[object]:
    share = as_percent(found.slot_share) if found.slot_share else None
    return [
        f"{found.waiting:,}",
        f"{found.running:,}",
        share,
        f"{found.completed_per_hour:,.10g}",
        *_ended(found),
    ]


def _ended(found: Ended) -> list[object]:
    return [
        *(f"{count:,}" for count in (found.completed, found.failed, found.retries)),
        None if found.failure_rate is None else as_percent(found.failure_rate),
        *(
            times and span(getattr(times, rank))
            for times in (found.wait, found.run)
            for rank in ("p50", "p95")
        ),
    ]
