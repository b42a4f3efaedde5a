"""What must hold of the enqueues that a turn takes: debouncing, and the quota."""

import json
from collections import Counter
from datetime import timedelta

from jobyard.errors import Full, Refused


class Admissions:
    def __init__(self):
        self.entries = {}
        """The debounced enqueues in the inbox, by id."""
        self._accepted = set()

    def check(self, rules, turn, before, after, stored_counts):
        answers = dict(turn.answers)
        answered = {each.reply_to: each.message for each in turn.work.enqueues if each.reply_to in answers}
        fresh = {key: each for key, each in answered.items() if key not in self._accepted}
        self._accepted |= {key for key in fresh if not isinstance(answers[key], Refused)}

        arrivals = [self.entries[each] for each in turn.admitted if each in self.entries]
        arrivals += [new for key in fresh if key in self._accepted for new in fresh[key].jobs]
        latest = {(new.type, new.tenant, new.unique): new for new in arrivals if new.debounce is not None}
        # An operator may have canceled, started or corrected the job in the same turn.
        for key, new in latest.items() if not turn.work.commands else ():
            _check_is_seen(new, [job for job in after.values() if _unique(job) == key], turn.now)
        running = Counter(_unique(job) for job in after.values() if job["token"] and not job["finished_at"])
        assert all(jobs == 1 for key, jobs in running.items() if key[2]), "a job overlaps its successor"

        if stored_counts.pop("", 0) > max(after, default=0):
            waiting = Counter(job["tenant"] for job in after.values() if job["state"] == "waiting")
            assert stored_counts == {tenant: jobs for tenant, jobs in waiting.items() if tenant}, (
                "a tenant's waiting jobs are miscounted"
            )
            for key, request in fresh.items():
                _check_quota(rules, request, answers[key], turn, before, after)


def _check_is_seen(new, jobs, now):
    takers = [job for job in jobs if json.loads(job["args"]) == json.loads(bytes(new.args))]
    takers = [job for job in takers if job["reason"] != "duplicate"]
    assert takers, "the latest arguments of a debounced key are lost"
    [job] = takers
    assert not job["attempt"] or job["started_at"] == now, "a job has taken arguments after it started"
    latest = job["created_at"] + (new.max_delay or timedelta(days=1))
    assert job["run_at"] == min(now + new.debounce, latest), "a debounced job is due at the wrong time"


def _check_quota(rules, request, answer, turn, before, after):
    """By bounds on how many jobs were waiting at the moment in the turn when it was judged."""
    fits = True
    for tenant, sent in Counter(new.tenant for new in request.jobs if new.tenant).items():
        if (quota := rules.get("app", "yard", "tenant_max_waiting", tenant)) is None:
            continue
        own = {job["id"]: job for job in after.values() if job["tenant"] == tenant}
        may_have_waited = [each for each in own if not before.get(each, {}).get("finished_at")]
        may_have_waited += [each for each in own if each in turn.jobs and each not in may_have_waited]
        fits &= len(may_have_waited) + sent <= quota
        if not isinstance(answer, Refused):
            new = [each for at, each in enumerate(answer.ids) if at not in answer.existing]
            made = [each for each in new if each in own and not own[each]["task_id"]]
            made = [each for each in made if own[each]["state"] == "waiting"]
            waited = [
                each for each, job in own.items() if job["state"] == "waiting" and job == before.get(each)
            ]
            assert not made or len(made) + len(waited) <= quota, "a tenant has exceeded its quota"
    assert not (fits and isinstance(answer, Full)), "a tenant is refused within its quota"


def _unique(job):
    return job["type"], job["tenant"], job["unique_key"]
