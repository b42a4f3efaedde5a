"""`jobyard activity`."""

import math

import click

from jobyard.messages.api import Activity, Period
from jobyard.messages.codec import decode
from jobyard_cli.api import call
from jobyard_cli.options import json_option
from jobyard_cli.output import print_json, print_table, span

_BAR_CHARS = 24


@click.command()
@click.option("--app", help="Count only this app's jobs.")
@click.option("--hours", type=click.IntRange(1, 24), default=24, show_default=True)
@json_option
def activity(app: str | None, hours: int, as_json: bool) -> None:
    """Show how many jobs ended, and how long jobs waited, period by period."""
    body = call("GET", "/activity", app=app, hours=hours)
    if as_json:
        print_json(body)
        return
    found = decode(body, Activity)
    periods = [each for each in found.periods if _ended(each) or each.average_queue_seconds is not None]
    most = max([1, *map(_ended, periods)])
    print_table(
        f"Periods of {span(found.period_seconds)} with jobs, in the past {hours} h",
        ["From", "Completed", "Failed", "Canceled", "Average wait", "Throughput"],
        [
            [
                each.start,
                *(f"{count:,}" for count in (each.completed, each.failed, each.canceled)),
                span(each.average_queue_seconds),
                "#" * math.ceil(_BAR_CHARS * _ended(each) / most),
            ]
            for each in periods
        ],
    )


def _ended(period: Period) -> int:
    return period.completed + period.failed + period.canceled
