"""`make chaos`: runs the seeds one after another, checks each, and reports the times to recover."""

import asyncio
import logging
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import click
import uvloop

from tests.chaos.checks import only_the_last_attempt_gives_the_result, violations
from tests.chaos.faults import FAULTS
from tests.chaos.installation import LEASE_SECONDS
from tests.chaos.trial import Plan, Trial


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=20, show_default=True)
@click.option("--first-seed", default=1, show_default=True)
@click.option(
    "--jobs", type=click.IntRange(0), default=50_000, show_default=True, help="At least, for each seed."
)
@click.option("--faults", type=click.IntRange(0), default=25, show_default=True, help="For each seed.")
@click.option(
    "--only", multiple=True, metavar="TEXT", help="Only the kinds of fault with this in their name."
)
@click.option(
    "--without-fencing", is_flag=True, help="One short run that succeeds if the checker objects to it."
)
def main(seeds, first_seed, jobs, faults, only, without_fencing):
    """Runs Jobyard under seeded faults, and checks its guarantees."""
    # The clients would log every outage.
    logging.disable(logging.WARNING)
    # Either signal stops every process. A shell starts a background job with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    if without_fencing:
        sys.exit(see_unfenced_caught(first_seed))
    kinds = [kind for kind in FAULTS if not only or any(text in kind for text in only)]
    if not kinds:
        raise click.BadParameter(f"the kinds are: {', '.join(FAULTS)}", param_hint="--only")
    report, began = Report(), time.monotonic()
    numbers = range(first_seed, first_seed + seeds)
    failed = [seed for seed in numbers if report.run(Plan.draw(seed, jobs, faults, kinds, fenced=True))]
    report.print_times()
    print(f"\n{seeds} seeds in {(time.monotonic() - began) / 60:.1f} minutes: {describe(report.counts)}.")
    print(f"FAILED: the seeds {failed}." if failed else "Every check passed.")
    sys.exit(bool(failed))


def see_unfenced_caught(seed):
    found = Report().run(Plan(seed, 0, ["freeze executor", "cut off executor"], fenced=False), keep=False)
    caught = only_the_last_attempt_gives_the_result.__name__ in found
    print("The checker caught it." if caught else "FAILED: the checker did not see that fencing was out.")
    return not caught


def describe(counts):
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


class Report:
    def __init__(self):
        self.counts, self._times = Counter(), defaultdict(list)

    def run(self, plan, keep=True):
        """Returns what went wrong. The folder of such a run, with the logs and diaries, is kept."""
        print(f"Seed {plan.seed}", flush=True)
        folder = Path(tempfile.mkdtemp(prefix=f"jobyard-chaos-{plan.seed}-"))
        trial = Trial(plan, folder, self._recovered)
        try:
            with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
                runner.run(trial.run())
        except KeyboardInterrupt:
            shutil.rmtree(folder)
            raise
        except Exception:
            found = {"the run broke off": [traceback.format_exc()]}
        else:
            found = violations(trial.record)
            if trial.logged_errors:
                found["services logged errors"] = trial.logged_errors
            self._count(plan, trial.record)
        for check, texts in found.items():
            print(f"  FAILED {check}: {len(texts)}", *texts[:5], sep="\n    ")
        if found and keep:
            print(f"  Its logs and diaries are in {folder}", flush=True)
        else:
            shutil.rmtree(folder)
        return found

    def print_times(self):
        print(f"\nSeconds to working again, with a lease of {LEASE_SECONDS} s:\n")
        print("| Fault | Times | From | Median | Longest | Target | Over it |\n|---|---|---|---|---|---|---|")
        for kind, fault in FAULTS.items():
            if times := self._times[kind]:
                over = sum(seconds > fault.target_seconds for seconds in times)
                print(
                    f"| {kind} | {len(times)} | {fault.timed_from} | {median(times):.1f} | {max(times):.1f}"
                    f" | {fault.target_seconds} | {over} |"
                )

    def _recovered(self, kind, seconds):
        self._times[kind].append(seconds)
        print(f"  {seconds:5.1f} s  {kind}", flush=True)

    def _count(self, plan, record):
        counts = {
            "faults": len(plan.faults),
            "accepted jobs": len(record.accepted),
            "runs of handlers": len(record.runs),
            "lost attempts": sum(event.name == "job.lost" for event in record.distinct_events),
            "events": len(record.distinct_events),
        }
        self.counts.update(counts)
        print(f"  {describe(counts)}", flush=True)


main()
