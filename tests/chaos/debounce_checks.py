"""The guarantees of debouncing, as functions of a record. Each yields what breaks it."""

from itertools import pairwise

from tests.chaos.mix import DEBOUNCE_SECONDS, MAX_DELAY_SECONDS
from tests.chaos.record import ROUNDING


def the_last_edit_is_seen(record):
    """An enqueue that was never answered may come at any time, or not at all."""
    for document, edits in record.edits.items():
        accepted = [version for version, edit in enumerate(edits) if edit.ids]
        runs = sorted(_runs(record, document), key=lambda run: run.began)
        for version in accepted:
            [job] = edits[version].ids
            if job not in record.stories:
                yield f"version {version} of {document} was given job {job}, which has no events"
            # By SQL, the job may have begun before the commit.
            seen = [int(run.given) for run in runs if run.job >= job or run.began > edits[version].sent_at]
            if not any(each >= version or not edits[each].ids for each in seen):
                yield f"no run has seen version {version} of {document}, or a later one"
            for run in record.runs_of(job):
                is_old = int(run.given) < version and edits[int(run.given)].ids
                if is_old and min(record.times(job, "started")) > edits[version].told_at:
                    yield f"job {job} took version {version} of {document}, and ran with {run.given}"


def a_keys_jobs_come_one_after_another(record):
    for document in record.edits:
        jobs = _jobs(record, document)
        for first, second in pairwise(jobs):
            if record.stories[second][0].at < min(record.times(first, "started"), default=float("inf")):
                yield f"job {second} was made for {document} while job {first} could still take its edit"
            if any(run.began < record.ended_at(first) - ROUNDING for run in record.runs_of(second)):
                yield f"job {second} began before job {first}, of the same {document}, had ended"


def no_debounced_job_starts_early(record):
    for document, edits in record.edits.items():
        for run in _runs(record, document):
            first = edits[int(record.stories[run.job][0].data["labels"]["version"])]
            due = min(edits[int(run.given)].sent_at + DEBOUNCE_SECONDS, first.sent_at + MAX_DELAY_SECONDS)
            if run.began < due - ROUNDING:
                yield f"job {run.job} began {due - run.began:.3f} s before its debounce was over"


DEBOUNCE_CHECKS = (the_last_edit_is_seen, a_keys_jobs_come_one_after_another, no_debounced_job_starts_early)


def _jobs(record, document):
    """In the order in which they were made. One by SQL that joined another only at its commit is left out."""
    firsts = ((job, record.stories[job][0]) for job in record.of_type("reindex"))
    return [
        job
        for job, first in firsts
        if first.data["labels"]["document"] == document and first.data.get("reason") != "duplicate"
    ]


def _runs(record, document):
    return [run for job in _jobs(record, document) for run in record.runs_of(job)]
