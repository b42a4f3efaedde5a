import pytest

from tests.chaos import flow_checks
from tests.chaos.record import FlowNote, Record, Run, Seen, Told


class Draft:
    """Flow 1 has failed, after its children 2 and 3. Then its undo jobs 4 and 5 have run."""

    def __init__(self):
        self.record = Record(signals={1: {1: True, 2: False, 3: True}})
        self.job(1, "saga", None, 0, 9, "failed")
        self.job(2, "part", "0", 5, 6)
        self.job(3, "part", "1", 5, 6)
        self.job(4, "unpart", "second-undo", 9, 10)
        self.job(5, "unpart", "first-undo", 10, 11)
        self.notes = self.record.flow_notes[1] = []
        self.note("ran", "first", "a")
        for name, value in {
            "first-undo": "-",
            "first": "a",
            "second-undo": "-",
            "vote-0": "1",
            "vote-1": "3",
            "close": "-",
            "parts": "2,3",
        }.items():
            self.note("got", name, value)

    def job(self, job_id, type_name, name, began, ended, state="completed"):
        data = {"id": job_id, "type": type_name, "labels": {"flow": "1", "name": name}}
        for event, at in (("queued", began), (state, ended)):
            self.record.events.append(Seen(f"{job_id}-{event}", f"job.{event}", at, data))
        self.record.runs.append(Run(str(job_id), job_id, "server", began + 0.1, ended - 0.1))
        self.record.told[job_id] = Told(state, None)

    def note(self, what, name, value):
        self.notes.append(FlowNote(what, name, value, len(self.notes)))

    def end(self, *job_ids, state):
        self.record.told |= dict.fromkeys(job_ids, Told(state, None))

    def drop(self, job_id):
        self.record.events = [event for event in self.record.events if event.data["id"] != job_id]


DOCTORED = {
    flow_checks.no_stored_step_runs_again: [
        ("went on from first with each of", lambda d: d.note("got", "first", "b")),
        ("with 0 interruptions", lambda d: d.note("ran", "first", "b")),
    ],
    flow_checks.no_signal_is_lost_or_taken_twice: [
        ("[1, 3, 3], and was sent", lambda d: d.note("got", "vote-2", "3")),
        ("[1, 3, 7], and was sent", lambda d: d.note("got", "vote-2", "7")),
        ("of the accepted [1, 2, 3]", lambda d: d.record.signals[1].update({2: True})),
        ("of the accepted [1, 3, 4]", lambda d: d.record.signals[1].update({4: True})),
    ],
    flow_checks.no_child_is_made_twice: [
        ("children ['0', '1', '1']", lambda d: d.job(6, "part", "1", 5, 6)),
        ("not its children in order", lambda d: d.drop(3)),
    ],
    flow_checks.undo_runs_exactly_when_it_should: [
        ("is completed", lambda d: d.record.told.update({1: Told("completed", None)})),
        ("flow 1 is unknown", lambda d: (d.record.told.pop(1), d.drop(5))),
        ("had the undo jobs ['second-undo']", lambda d: d.drop(5)),
        ("'first-undo', 'first-undo']", lambda d: d.job(6, "unpart", "first-undo", 11, 12)),
        ("undo job 4 began before", lambda d: d.job(6, "part", "2", 5, 9.5)),
        ("undo job 5 began before", lambda d: setattr(d.record.runs[4], "began", 9.5)),
    ],
    flow_checks.children_and_undo_jobs_complete: [
        ("job 2, which flow 1 made, is canceled", lambda d: d.end(2, state="canceled")),
        ("job 3, which flow 1 made, is unknown", lambda d: d.record.told.pop(3)),
        ("job 4, which flow 1 made, is failed", lambda d: d.end(4, state="failed")),
        ("job 5, which flow 1 made, is canceled", lambda d: d.end(1, 5, state="canceled")),
    ],
}


@pytest.mark.parametrize("check", flow_checks.FLOW_CHECKS)
def test_each_check_passes_a_sound_record_and_sees_what_is_wrong_with_a_doctored_one(check):
    assert list(check(Draft().record)) == []
    for complaint, doctor in DOCTORED[check]:
        draft = Draft()
        doctor(draft)
        assert complaint in "\n".join(check(draft.record))
