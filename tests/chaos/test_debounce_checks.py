import pytest

from tests.chaos import debounce_checks
from tests.chaos.mix import edit
from tests.chaos.record import Batch, Record, Run, Seen


class Draft:
    """Job 1 took the versions 0 and 1. Version 2 came while it ran, and made job 2. The last was lost."""

    def __init__(self):
        edits = [
            Batch([edit("page", version)], at, ids and at + 0.01, ids)
            for version, (at, ids) in enumerate([(0, [1]), (0.1, [1]), (0.5, [2]), (0.6, None)])
        ]
        self.record, self.events = Record(edits={"page": edits}), {}
        self.job(1, made_by=0, given=1, queued=0, started=0.4, completed=1)
        self.job(2, made_by=2, given=2, queued=0.5, started=1.1, completed=2)

    def job(self, job_id, made_by, given, **times):
        data = {"id": job_id, "type": "reindex", "labels": {"document": "page", "version": str(made_by)}}
        for name, at in times.items():
            self.events[job_id, name] = Seen(f"{job_id}-{name}", f"job.{name}", at, data)
            self.record.events.append(self.events[job_id, name])
        self.record.runs.append(Run(str(job_id), job_id, "server", times["started"], given=str(given)))

    def change_run(self, job_id, **changes):
        vars(self.record.runs[job_id - 1]).update(changes)


DOCTORED = {
    debounce_checks.the_last_edit_is_seen: [
        ("job 1 took version 1 of page, and ran with 0", lambda d: d.change_run(1, given="0")),
        ("no run has seen version 2", lambda d: d.record.runs.pop()),
        ("job 9, which has no events", lambda d: d.record.edits["page"][2].ids.__setitem__(0, 9)),
    ],
    debounce_checks.a_keys_jobs_come_one_after_another: [
        ("job 2 was made for page while job 1", lambda d: setattr(d.events[2, "queued"], "at", 0.3)),
        ("job 2 began before job 1", lambda d: d.change_run(2, began=0.9)),
    ],
    debounce_checks.no_debounced_job_starts_early: [
        ("job 1 began 0.050 s before", lambda d: d.change_run(1, began=0.25)),
    ],
}


@pytest.mark.parametrize("check", debounce_checks.DEBOUNCE_CHECKS)
def test_each_check_passes_a_sound_record_and_sees_what_is_wrong_with_a_doctored_one(check):
    assert list(check(Draft().record)) == []
    for complaint, doctor in DOCTORED[check]:
        doctor(draft := Draft())
        assert complaint in "\n".join(check(draft.record))
