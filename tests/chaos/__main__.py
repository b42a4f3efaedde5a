"""`make chaos`: runs the seeds one after another, checks each, and reports the times to recover."""

import asyncio
import logging
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import click
import uvloop

from tests.chaos.checks import LONGEST_RECOVERY_SECONDS, hard_cases
from tests.chaos.faults import FAULTS
from tests.chaos.installation import LEASE_SECONDS
from tests.chaos.jetstream import OLDEST_FOR_A_CLUSTER, installed_version
from tests.chaos.plan import Plan
from tests.chaos.planted import PLANTED
from tests.chaos.trial import Trial


@click.command(context_settings={"show_default": True})
@click.option("--seeds", type=click.IntRange(1), default=20)
@click.option("--first-seed", default=1)
@click.option("--jobs", type=click.IntRange(0), default=15_000, help="At least, for each seed.")
@click.option("--faults", type=click.IntRange(0), default=len(FAULTS), help="For each seed.")
@click.option("--at-once", type=click.IntRange(1), default=6, help="The most faults that overlap.")
@click.option(
    "--only", multiple=True, metavar="TEXT", help="Only the kinds of fault with this in their name."
)
@click.option(
    "--plant",
    type=click.Choice(list(PLANTED)),
    multiple=True,
    help="One short run with this bug in the schedulers. It succeeds if the checker objects.",
)
def main(seeds, first_seed, jobs, faults, at_once, only, plant):
    """Runs Jobyard under seeded faults, and checks its guarantees."""
    # The clients would log every outage.
    logging.disable(logging.WARNING)
    # Either signal stops every process. A shell starts a background job with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    if plant:
        missed = [name for name in plant if not is_caught(name, first_seed)]
        print(f"FAILED: the checker missed {', '.join(missed)}." if missed else "The checker caught it all.")
        sys.exit(bool(missed))
    kinds = [kind for kind in FAULTS if not only or any(text in kind for text in only)]
    if not kinds:
        raise click.BadParameter(f"the kinds are: {', '.join(FAULTS)}", param_hint="--only")
    plans = [Plan.draw(seed, jobs, faults, kinds, at_once) for seed in range(first_seed, first_seed + seeds)]
    if installed_version() < OLDEST_FOR_A_CLUSTER and any(plan.nats_nodes > 1 for plan in plans):
        raise click.ClickException("a cluster needs NATS 2.11 or later, which `make chaos` installs")
    report, began = Report(), time.monotonic()
    failed = [plan.seed for plan in plans if report.run(plan)]
    report.print_times()
    print(f"\n{seeds} seeds in {(time.monotonic() - began) / 60:.1f} minutes: {describe(report.counts)}.")
    for case, without in report.not_met.items():
        print(f"NOT SHOWN by the seeds {without}: they had no {case}.")
    print(f"FAILED: the seeds {failed}." if failed else "Every check passed.")
    sys.exit(bool(failed))


def is_caught(name, seed):
    print(f"With the bug {name}")
    return PLANTED[name].check in Report().run(Plan(seed, 0, PLANTED[name].groups, name), keep=False)


def describe(counts):
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


class Report:
    def __init__(self):
        self.counts, self._recoveries = Counter(), []
        self.not_met = defaultdict(list)
        """For each hard case, the seeds that never met it."""

    def run(self, plan, keep=True):
        """Returns what went wrong. The folder of such a run is kept."""
        print(f"Seed {plan.seed}", flush=True)
        folder, began = Path(tempfile.mkdtemp(prefix=f"jobyard-chaos-{plan.seed}-")), time.monotonic()
        trial = Trial(plan, folder, self._recovered)
        try:
            with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
                found = runner.run(trial.run())
        except KeyboardInterrupt:
            shutil.rmtree(folder)
            raise
        print(
            f"  In {time.monotonic() - began:.0f} s: {describe(self._count(plan, trial.record))}", flush=True
        )
        for check, texts in found.items():
            print(f"  FAILED {check}: {len(texts)}", *texts[:5], sep="\n    ")
        if found and keep:
            print(f"  The reasons are in {folder / 'failure.txt'}, beside the logs and diaries.", flush=True)
        else:
            shutil.rmtree(folder)
        return found

    def print_times(self):
        print(
            f"\nSeconds to working again, from when the last fault of a group was mended, with a lease of"
            f" {LEASE_SECONDS} s. More than {LONGEST_RECOVERY_SECONDS} fail a seed.\n"
        )
        print("| Groups with | Times | Median | Longest | Over the target |\n|---|---|---|---|---|")
        for kind in (*FAULTS, "any fault"):
            if groups := [each for each in self._recoveries if kind in (*each.faults, "any fault")]:
                times = [each.seconds for each in groups]
                over = sum(
                    all(each.seconds > FAULTS[fault].target_seconds for fault in each.faults)
                    for each in groups
                )
                print(f"| {kind} | {len(times)} | {median(times):.1f} | {max(times):.1f} | {over} |")

    def _recovered(self, recovery):
        self._recoveries.append(recovery)
        print(
            f"  {recovery.seconds:5.1f} s  {', '.join(recovery.faults)} (last: {recovery.slowest})",
            flush=True,
        )

    def _count(self, plan, record):
        cases = hard_cases(record)
        for case in (case for case, count in cases.items() if not count):
            self.not_met[case].append(plan.seed)
        counts = {
            "faults": sum(len(each.faults) for each in record.recoveries),
            "accepted jobs": len(record.accepted),
            "runs of handlers": len(record.runs),
            "lost attempts": sum(event.name == "job.lost" for event in record.distinct_events),
            "events": len(record.distinct_events),
            **cases,
        }
        self.counts.update(counts)
        return counts


main()
