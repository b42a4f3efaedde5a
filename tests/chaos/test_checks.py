import random
from datetime import UTC, datetime

import pytest

from tests.chaos import checks
from tests.chaos import old_app as app
from tests.chaos.mix import job
from tests.chaos.orders import draw_order, fingerprint, read_order
from tests.chaos.record import Batch, Record, Recovery, Run, Seen, Told

STATES = {"queued": "waiting", "lost": "waiting", "retrying": "waiting", "started": "running"}


class Draft:
    """A record that breaks nothing, for a test to doctor. A job's id is its place in the order below."""

    def __init__(self):
        self.record = Record(cancels={6: 1.5}, totals={"canceled": 1}, shut_down={"leaving"})
        self._last_id = 0
        plain = job("plain")
        self.enqueue(0, job("plain", ref="parent"), job("plain", depends_on=["parent"]))
        self.enqueue(0, job("entry", key="a"), job("entry", key="a"))
        self.enqueue(1, job("entry", key="a"), plain, plain, plain, job("flaky", {"for_good": False}))
        self.enqueue(1, job("plain", run_at=datetime.fromtimestamp(5, UTC).isoformat()), job("charge"))
        self.enqueue(1, *[job("limited")] * 3, *[job("metered")] * (app.RATE_STARTS + 1))
        for job_id, at in {1: 2, 2: 3, 3: 2, 4: 3, 5: 4, 10: 5, 11: 2, 12: 2, 13: 2, 14: 3}.items():
            self.attempt(job_id, at)
        self.event(6, "canceled", 1.4)
        self.attempt(7, 2, "lost", how=None)
        self.attempt(8, 2, "queued", how="stopped", server="leaving")
        self.attempt(9, 2, "retrying", how="raised")
        for job_id in (7, 8, 9):
            self.attempt(job_id, 3)
        for job_id in range(15, self._last_id + 1):
            self.attempt(job_id, 2 + (job_id == self._last_id) * app.RATE_SECONDS)
        for job_id, at in ((101, 1), (102, 1.5 + app.INTERVAL_SECONDS)):
            due = {"name": "sweep", "job": job_id, "scheduled_at": str(at)}
            self.record.events.append(Seen(f"due-{job_id}", "task.due", at, due))
            self.event(job_id, "queued", at, type="sweep", task="sweep")
            self.attempt(job_id, at)
        self.record.batches.append(Batch([plain], sent_at=6))
        self.lose_an_invoice_ahead(150)
        self.record.recoveries.append(Recovery(["crash NATS"], 4, "an event"))
        self.record.events.append(self.record.events[0])
        self.record.heard = {"billing": [event.id for event in self.record.events]}

    def lose_an_invoice_ahead(self, job_id):
        order, self._last_id = draw_order(random.Random(0)), job_id - 1
        self.enqueue(6, job("invoice", {"order": order}))
        self.record.killed, self.record.held_ahead = {"killed"}, {"killed": {job_id}, "staying": {1}}
        self.lose_ahead(job_id, 7)
        self.attempt(job_id, 8)
        self.record.runs[-1].given = fingerprint(read_order(order))
        self.record.told[job_id] = self.record.told[job_id]._replace(order=dict(order))

    def lose_ahead(self, job_id, at):
        self.event(job_id, "started", at)
        self.event(job_id, "lost", at)

    def enqueue(self, at, *jobs):
        ids, self._last_id = (
            range(self._last_id + 1, self._last_id + 1 + len(jobs)),
            self._last_id + len(jobs),
        )
        labels = {"batch": str(len(self.record.batches))}
        self.record.batches.append(Batch(list(jobs), at, at + 0.1, list(ids)))
        for job_id, entry in zip(ids, jobs, strict=True):
            self.event(job_id, "queued", at, type=entry["type"], key=entry.get("key"), labels=labels)

    def event(self, job_id, name, at, **data):
        sequence = len({event.id for event in self.events(job_id)}) + 1
        data |= {"id": job_id, "state": STATES.get(name, name), "sequence": sequence}
        self.record.events.append(Seen(f"{job_id}-{sequence}", f"job.{name}", at, data))
        self.record.told[job_id] = Told(data["state"], None)

    def attempt(self, job_id, at, then="completed", how="returned", server="staying"):
        run = Run(f"{job_id}@{at}", job_id, server, at + 0.1, how and at + 0.4, how)
        self.record.runs.append(run)
        self.event(job_id, "started", at)
        self.event(job_id, then, at + 0.5)
        self.record.told[job_id] = Told(then, run.name)

    def events(self, job_id):
        return [event for event in self.record.events if event.data.get("id") == job_id]

    def named(self, event_id):
        return next(event for event in self.record.events if event.id == event_id)

    def drop(self, *event_ids):
        self.record.events = [event for event in self.record.events if event.id not in event_ids]

    def rename(self, event_id, name):
        self.named(event_id).name = f"job.{name}"

    def move(self, job_id, began):
        run = next(run for run in reversed(self.record.runs) if run.job == job_id)
        run.began, run.ended = began, began + 0.3

    def start_at(self, job_id, at):
        self.named(f"{job_id}-2").at = at
        self.move(job_id, at)

    def tell(self, job_id, state, result=None):
        self.record.told[job_id] = Told(state, result)

    def swap_events(self, *event_ids):
        events = self.record.events
        first, second = (events.index(self.named(each)) for each in event_ids)
        events[first], events[second] = events[second], events[first]


def finish_the_lost_run_and_take_its_result(draft):
    next(run for run in draft.record.runs if run.name == "7@2").how = "returned"
    draft.tell(7, "completed", "7@2")


def run_a_charge_again_after_a_loss(draft):
    draft.rename("11-3", "lost")
    draft.attempt(11, 4)


def store_an_unanswered_batch_twice(draft):
    for job_id in (201, 202):
        draft.event(job_id, "queued", 6, type="plain", labels={"batch": "5"})


def fail_after_two_losses_and_one_ahead(draft):
    for at in (9, 10):
        draft.attempt(150, at, "lost", how=None)
    draft.event(150, "failed", 11)


DOCTORED = {
    checks.jobs_are_stored_once: [
        ("stored as [1]", lambda d: d.drop("2-1", "2-2", "2-3")),
        ("stored as [1, 2, 201]", lambda d: d.event(201, "queued", 0, type="plain", labels={"batch": "0"})),
        ("2 jobs were stored of the 1", store_an_unanswered_batch_twice),
        ("nobody asked", lambda d: d.event(201, "queued", 0, type="plain")),
    ],
    checks.each_job_has_one_outcome: [
        ("end it as []", lambda d: d.drop("1-3")),
        ("end it as ['completed', 'completed']", lambda d: d.event(1, "completed", 9)),
        ("job 1 is failed to a client", lambda d: d.tell(1, "failed")),
        ("job 1 is unknown", lambda d: d.record.told.pop(1)),
        ("counts 2 jobs as canceled", lambda d: d.record.totals.update(canceled=2)),
    ],
    checks.only_the_last_attempt_gives_the_result: [
        ("none of its runs returned", lambda d: d.tell(1, "completed", "2@3")),
        ("none of its runs returned", lambda d: d.tell(9, "completed", "9@2")),
        ("had been taken", finish_the_lost_run_and_take_its_result),
    ],
    checks.every_other_outcome_has_a_cause: [
        ("job 6 is canceled", lambda d: d.record.cancels.clear()),
        ("job 2 is skipped", lambda d: d.tell(2, "skipped")),
        ("job 7 is failed", lambda d: d.tell(7, "failed")),
        ("job 9 is failed", lambda d: d.tell(9, "failed")),
        ("job 11 is failed", lambda d: d.tell(11, "failed")),
        ("job 1 is waiting", lambda d: d.tell(1, "waiting")),
        ("job 150 is failed", fail_after_two_losses_and_one_ahead),
    ],
    checks.arguments_and_results_arrive_whole: [
        ("other arguments on staying", lambda d: setattr(d.record.runs[-1], "given", "0af7")),
        ("another order in its result", lambda d: d.record.told[150].order.update(number=7)),
        ("another order in its result", lambda d: d.tell(150, "completed", "150@8")),
    ],
    checks.only_harmless_jobs_are_held_ahead: [
        ("job 11, of the type charge", lambda d: d.record.held_ahead["staying"].add(11)),
        ("job 101, of the type sweep", lambda d: d.record.held_ahead["staying"].add(101)),
        ("job 150 was held ahead again", lambda d: d.lose_ahead(150, 9)),
    ],
    checks.recovery_is_quick: [
        ("took 16.0 s", lambda d: d.record.recoveries.append(Recovery(["wipe NATS"], 16, "an event"))),
    ],
    checks.a_job_runs_again_only_for_a_reason: [
        ("job 1 ran 2 times", lambda d: d.attempt(1, 4)),
        ("job 7 ran 2 times", lambda d: d.rename("7-3", "queued")),
        ("job 7 ran 2 times", lambda d: d.rename("7-3", "retrying")),
        ("job 8 ran 2 times", lambda d: d.record.shut_down.clear()),
        ("job 11 ran 2 times", run_a_charge_again_after_a_loss),
    ],
    checks.no_job_starts_early_or_after_its_cancel: [
        ("job 10 began 0.100 s early", lambda d: d.move(10, 4.9)),
        ("job 2 began before job 1", lambda d: d.move(2, 2.3)),
        ("job 2 began before job 1", lambda d: d.tell(1, "failed")),
        ("job 6 started after", lambda d: d.attempt(6, 2)),
    ],
    checks.lanes_keep_their_order: [
        ("ran at once", lambda d: d.move(4, 2.2)),
        ("job 3 was overtaken", lambda d: d.move(4, 1.5)),
        ("job 4 was overtaken", lambda d: d.move(5, 2.5)),
    ],
    checks.limits_hold: [
        ("job 14 made 3 at once", lambda d: d.move(14, 2.2)),
        ("starts in 0.990 s", lambda d: d.start_at(15 + app.RATE_STARTS, 2.99)),
    ],
    checks.no_tick_is_doubled: [
        ("2 runs for 1", lambda d: d.named("due-102").data.update(scheduled_at="1")),
        ("due 1 times, for 2 runs", lambda d: d.drop("due-102")),
        ("made 0.500 s after", lambda d: setattr(d.named("102-1"), "at", 2)),
    ],
    checks.every_task_runs_on: [("poll has not run", lambda d: d.record.stopped_tasks.append("poll"))],
    checks.events_are_complete_and_in_order: [
        ("numbered [1, 3]", lambda d: d.drop("1-2")),
        ("numbered [1, 3, 2]", lambda d: d.swap_events("1-2", "1-3")),
        ("job 7 has the events ['queued', 'started', 'started'", lambda d: d.rename("7-3", "started")),
        ("have the id 1-1", lambda d: d.record.events.append(Seen("1-1", "job.lost", 9, {}))),
        ("job 6 ran more often", lambda d: d.record.runs.append(Run("stray", 6, "staying", 2))),
    ],
    checks.subscribers_hear_of_every_event_in_order: [
        ("missed the event 1-2", lambda d: d.record.heard["billing"].remove("1-2")),
        ("heard of job 1 out of order", lambda d: d.record.heard["billing"].insert(0, "1-3")),
        ("which the stream never had", lambda d: d.drop("1-2")),
    ],
}


def test_a_sound_record_passes():
    assert checks.violations(Draft().record) == {}


def test_a_job_counts_as_lost_ahead_only_if_its_killed_server_held_it_and_never_began_it():
    def count(doctor):
        doctor(draft := Draft())
        return checks.hard_cases(draft.record)["jobs held ahead that a killed executor never began"]

    assert count(lambda d: None) == 1
    assert count(lambda d: d.record.killed.clear()) == 0
    assert count(lambda d: d.record.held_ahead["killed"].clear()) == 0
    assert count(lambda d: d.record.runs.append(Run("begun", 150, "killed", 6.5))) == 0
    assert count(lambda d: setattr(d.named("150-2"), "at", 6.5)) == 0


@pytest.mark.parametrize("check", checks.CHECKS)
def test_each_check_sees_what_is_wrong_with_a_doctored_record(check):
    for complaint, doctor in DOCTORED[check]:
        draft = Draft()
        doctor(draft)
        assert complaint in "\n".join(check(draft.record))


def test_a_check_that_breaks_off_does_not_hide_what_the_others_found():
    record = Draft().record
    record.recoveries.append(None)
    record.heard["billing"].remove("1-2")
    found = checks.violations(record)
    assert "broke off" in found["recovery_is_quick"][0]
    assert "missed the event 1-2" in found["subscribers_hear_of_every_event_in_order"][0]
