"""The guarantees, as functions of a record. Each yields what breaks it."""

import traceback
from collections import Counter, defaultdict
from itertools import pairwise

from jobyard_scheduler.jobs.transitions import MOST_LOSSES
from tests.chaos import old_app as app
from tests.chaos.debounce_checks import DEBOUNCE_CHECKS
from tests.chaos.flow_checks import FLOW_CHECKS
from tests.chaos.orders import fingerprint, read_order
from tests.chaos.record import ENDINGS, ROUNDING, seconds

LONGEST_RECOVERY_SECONDS = 15
"""Three times the usual target, since timeouts add up when faults overlap."""

_NEVER_AHEAD = {"charge", "entry", "limited", "metered", "print_invoice", "reindex"}
_MAY_FOLLOW = {
    None: {"queued", "skipped"},
    "started": {"queued", "retrying", "lost", *ENDINGS},
    **dict.fromkeys(("queued", "retrying"), frozenset({"started", "canceled", "skipped"})),
    "lost": {"started", "canceled", "skipped", "failed"},
    **dict.fromkeys(("failed", "canceled"), frozenset({"undone"})),
}


def jobs_are_stored_once(record):
    stored = defaultdict(list)
    for job, story in record.stories.items():
        if "task" not in story[0].data and not {"flow", "document"} & story[0].data.get("labels", {}).keys():
            stored[story[0].data.get("labels", {}).get("batch")].append(job)
    for number, batch in enumerate(record.batches):
        jobs = sorted(stored.pop(str(number), []))
        if batch.ids and jobs != sorted(batch.ids):
            yield f"batch {number} was accepted as {batch.ids}, and stored as {jobs}"
        elif len(jobs) not in (0, len(batch.jobs)):
            yield f"{len(jobs)} jobs were stored of the {len(batch.jobs)} in the unanswered batch {number}"
    for jobs in stored.values():
        yield f"nobody asked for the jobs {jobs}"


def each_job_has_one_outcome(record):
    for job in {*record.accepted, *record.stories, *(run.job for run in record.runs)}:
        states = [event.data["state"] for event in record.stories.get(job, ()) if event.name != "job.undone"]
        endings = [state for state in states if state in ENDINGS]
        told = record.state(job)
        if endings != [told]:
            yield f"job {job} is {told} to a client, and its events end it as {endings}"
    states = Counter(told.state for told in record.told.values())
    for state, total in record.totals.items():
        if total != states[state]:
            yield f"the overview counts {total} jobs as {state}, not {states[state]}"


def only_the_last_attempt_gives_the_result(record):
    for job, told in record.told.items():
        if told.state != "completed":
            continue
        run = record.deciding_run(job)
        if not run or run.how != "returned":
            yield f"job {job} has a result that none of its runs returned"
        elif run.began < max(record.times(job, "queued", "retrying", "lost"), default=0) - ROUNDING:
            yield f"job {job} has the result of an attempt that had been taken from {run.server}"


def every_other_outcome_has_a_cause(record):
    for job, (batch, entry) in record.accepted.items():
        runs, lost = record.runs_of(job), len(record.times(job, "lost"))
        # Also with no run, because a server may be told to stop before it begins what it was handed.
        cut_off = lost or (record.shut_down and all(run.server in record.shut_down for run in runs))
        causes = {
            "completed": True,
            "canceled": job in record.cancels,
            "skipped": any(record.state(parent) != "completed" for parent in _parents(batch, entry)),
            "failed": lost - record.losses_ahead(job) >= MOST_LOSSES
            or (entry["type"] == "charge" and cut_off)
            or (entry["args"].get("for_good") and any(run.how == "raised" for run in runs)),
        }
        if job in record.told and not causes.get(record.state(job)):
            yield f"job {job} is {record.state(job)} for no reason"


def a_job_runs_again_only_for_a_reason(record):
    for job, story in record.stories.items():
        runs = record.runs_of(job)
        if len(runs) < 2:
            continue
        retried = min(len(record.times(job, "retrying")), sum(run.how == "raised" for run in runs))
        reasons = len(record.times(job, "lost")) + retried + record.hand_backs(job) + record.waits(job)
        if len(runs) > 1 + reasons or story[0].data["type"] == "charge":
            yield f"job {job} ran {len(runs)} times, with the events {[event.name for event in story]}"


def arguments_and_results_arrive_whole(record):
    for job, (_, entry) in record.accepted.items():
        if "order" not in entry["args"]:
            continue
        sent, told = fingerprint(read_order(entry["args"]["order"])), record.told.get(job)
        for run in record.runs_of(job):
            if run.given != sent:
                yield f"job {job} was given other arguments on {run.server} than were sent"
        if record.state(job) == "completed" and (
            not told.order or fingerprint(read_order(told.order)) != sent
        ):
            yield f"job {job} has another order in its result than was sent"


def only_harmless_jobs_are_held_ahead(record):
    for job in set().union(*record.held_ahead.values()) & record.stories.keys():
        queued = record.stories[job][0].data
        if queued["type"] in _NEVER_AHEAD or "task" in queued:
            yield f"job {job}, of the type {queued['type']}, was held ahead"
        if record.losses_ahead(job) > 1:
            yield f"job {job} was held ahead again after it had been lost so"


def no_job_starts_early_or_after_its_cancel(record):
    for job, (batch, entry) in record.accepted.items():
        earliest = seconds(entry["run_at"]) if "run_at" in entry else batch.sent_at
        for run in record.runs_of(job):
            if run.began < earliest - ROUNDING:
                yield f"job {job} began {earliest - run.began:.3f} s early"
            for parent in _parents(batch, entry):
                if not (before := record.deciding_run(parent)) or run.began < (before.ended or 0):
                    yield f"job {job} began before job {parent}, which it depends on, had completed"
        if (canceled_at := record.cancels.get(job)) and any(
            at > canceled_at for at in record.times(job, "started")
        ):
            yield f"job {job} started after it was canceled"


def lanes_keep_their_order(record):
    lanes = defaultdict(list)
    for job in record.of_type("entry"):
        lanes[record.stories[job][0].data["key"]] += record.leased_runs(job)
    for key, runs in lanes.items():
        runs.sort(key=lambda run: run.began)
        for first, second in pairwise(runs):
            if second.began < first.ended:
                yield f"the jobs {first.job} and {second.job} of the lane {key} ran at once"
        # Of batches that were on their way together, either may be first.
        latest_sent, places = 0, {}
        for job in (run.job for run in runs if run.job in record.accepted):
            batch, _ = record.accepted[job]
            place = batch.ids.index(job)
            if batch.told_at < latest_sent or place < places.get(id(batch), 0):
                yield f"job {job} was overtaken in the lane {key}"
            latest_sent, places[id(batch)] = max(latest_sent, batch.sent_at), place


def limits_hold(record):
    runs = [run for job in record.of_type("limited") for run in record.leased_runs(job)]
    running = 0
    for _, step, job in sorted(
        edge for run in runs for edge in ((run.began, 1, run.job), (run.ended, -1, run.job))
    ):
        running += step
        if running > app.CONCURRENCY and step > 0:
            yield f"job {job} made {running} at once, with a limit of {app.CONCURRENCY}"
    # A start is granted at its event or, if the lease was sent again, later but before its handler began.
    starts = sorted(
        (max(granted), run.began, job)
        for job in record.of_type("metered")
        for run in record.leased_runs(job)
        if (granted := [at for at in record.times(job, "started") if at <= run.began + ROUNDING])
    )
    for index, (first, _, job) in enumerate(starts):
        ends = sorted(began for _, began, _ in starts[index : index + 4 * app.RATE_STARTS])[app.RATE_STARTS :]
        if ends and ends[0] - first < app.RATE_SECONDS - ROUNDING:
            yield f"from job {job} on, there were {app.RATE_STARTS + 1} starts in {ends[0] - first:.3f} s"


def no_tick_is_doubled(record):
    for task in (*app.INTERVAL_TASKS, app.CRON_TASK):
        due = [
            each.data
            for each in record.distinct_events
            if each.name == "task.due" and each.data["name"] == task
        ]
        jobs = sorted(record.of_type(task))
        if sorted(each["job"] for each in due) != jobs:
            yield f"the task {task} was due {len(due)} times, for {len(jobs)} runs"
        for tick, times in Counter(each["scheduled_at"] for each in due).items():
            if times > 1:
                yield f"the task {task} has {times} runs for {tick}"
        for first, second in pairwise(jobs if task != app.CRON_TASK else ()):
            rest = record.stories[second][0].at - record.stories[first][-1].at
            if rest < app.INTERVAL_SECONDS - ROUNDING:
                yield f"run {second} of the task {task} was made {rest:.3f} s after run {first} ended"


def every_task_runs_on(record):
    for task in record.stopped_tasks:
        yield f"the task {task} has not run since the last fault"


def events_are_complete_and_in_order(record):
    first = {event.id: event for event in record.distinct_events}
    for event in record.events:
        if event != first[event.id]:
            yield f"two events have the id {event.id}"
    for job, story in record.stories.items():
        names = [event.name.removeprefix("job.") for event in story]
        sequences = [event.data["sequence"] for event in story]
        if sequences != list(range(1, len(story) + 1)):
            yield f"job {job} has the events numbered {sequences}"
        elif any(name not in _MAY_FOLLOW.get(before, ()) for before, name in pairwise([None, *names])):
            yield f"job {job} has the events {names}"
        elif len(record.runs_of(job)) > names.count("started"):
            yield f"job {job} ran more often than its events say"


def subscribers_hear_of_every_event_in_order(record):
    events = {event.id: event for event in record.distinct_events}
    for name, ids in record.heard.items():
        heard, latest = dict.fromkeys(ids), {}
        for event_id in events.keys() - heard.keys():
            yield f"the subscriber {name} missed the event {event_id}"
        for event_id in heard:
            if not (event := events.get(event_id)):
                yield f"the subscriber {name} heard of {event_id}, which the stream never had"
            elif event.name.startswith("job."):
                job, sequence = event.data["id"], event.data["sequence"]
                if sequence < latest.get(job, 0):
                    yield f"the subscriber {name} heard of job {job} out of order"
                latest[job] = sequence


def recovery_is_quick(record):
    for faults, taken, slowest in record.recoveries:
        if taken > LONGEST_RECOVERY_SECONDS:
            yield f"{slowest} took {taken:.1f} s after: {', '.join(faults)}"


CHECKS = (
    jobs_are_stored_once,
    each_job_has_one_outcome,
    only_the_last_attempt_gives_the_result,
    every_other_outcome_has_a_cause,
    a_job_runs_again_only_for_a_reason,
    arguments_and_results_arrive_whole,
    only_harmless_jobs_are_held_ahead,
    no_job_starts_early_or_after_its_cancel,
    lanes_keep_their_order,
    limits_hold,
    no_tick_is_doubled,
    every_task_runs_on,
    events_are_complete_and_in_order,
    subscribers_hear_of_every_event_in_order,
    recovery_is_quick,
)


def violations(record):
    """By the name of each check that fails."""
    checks = CHECKS + FLOW_CHECKS + DEBOUNCE_CHECKS
    return {check.__name__: found for check in checks if (found := list(_complaints(check, record)))}


def _complaints(check, record):
    """A record that is badly wrong may break one check. The others must still be heard."""
    try:
        yield from check(record)
    except Exception:
        yield f"the check broke off: {traceback.format_exc()}"


def hard_cases(record):
    """How often the run has met each. A check of a case that never came shows nothing."""
    migrated_at = record.migrated_at or 0
    return {
        "jobs held ahead that a killed executor never began": sum(
            record.losses_ahead(job) and all(run.server != server for run in record.runs_of(job))
            for server in record.killed
            for job in record.held_ahead.get(server, ())
        ),
        "turns decided on top of a commit that failed": record.overlaps_of_failed_commits,
        "jobs that 0.1.0 accepted and the new services ended": sum(
            story[0].at < migrated_at < story[-1].at for story in record.stories.values()
        ),
        "debounced enqueues that joined a job": sum(
            bool(first.ids) and first.ids == second.ids
            for edits in record.edits.values()
            for first, second in pairwise(edits)
        ),
    }


def _parents(batch, entry):
    refs = entry.get("depends_on", ())
    return (
        [job for job, other in zip(batch.ids, batch.jobs, strict=True) if other.get("ref") in refs]
        if refs
        else []
    )
