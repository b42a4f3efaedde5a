"""What a server's report on an attempt, or its outcome, means for the job."""

from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from jobyard import limits
from jobyard.durations import LONGEST
from jobyard.errors import Invalid
from jobyard.messages.leases import Outcome, Report
from jobyard.values import check_value, storable
from jobyard_scheduler.flows.rules import after_unwinding
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import EndedAttempt, Finished, Leased, Running
from jobyard_scheduler.jobs.transitions import (
    Moment,
    ended,
    ended_as_stopped,
    interrupted,
    stop_of,
    taken_back,
    waiting,
    with_ending,
)

JITTER = 0.2


class LogRow(NamedTuple):
    job_id: int
    position: int
    attempt: int
    at: datetime
    level: str
    logger: str
    message: str


def after_report(job: Job, report: Report, now: datetime) -> tuple[Job, list[LogRow]]:
    """Returns the job with its reported progress, and the lines of its log that are new."""
    if report.active and isinstance(job.phase, Leased):
        job = replace(job, phase=Running(job.phase.lease, job.phase.stop), started_at=now)
    if report.progress is not None:
        message = report.message and storable(report.message, limits.NOTE_CHARS)
        job = replace(job, progress=report.progress, progress_message=message)
    rows, size = [], job.log_bytes
    for line in report.lines:
        # The slack is for the line that says that the log was cut.
        if size <= line.offset <= limits.LOG_BYTES + limits.KIB:
            level, logger = storable(line.level, limits.TEXT_CHARS), storable(line.logger, limits.TEXT_CHARS)
            message = storable(line.message, limits.LOG_BYTES)
            rows.append(LogRow(job.id, line.offset, job.attempt, line.at, level, logger, message))
            size = line.offset + line.size
    return replace(job, log_bytes=size), rows


def after_outcome(job: Job, outcome: Outcome, at: Moment, release: str, chance: float) -> list[Job]:
    """Each step that the job goes through. `release` is its server's, and `chance` is from 0 to 1."""
    kind = outcome.kind
    if type(job.phase) is Finished:
        return [with_ending(job, lease=None)]
    if kind == "completed":
        return [_completed(job, outcome, at)]
    if stop := stop_of(job):
        return [ended_as_stopped(job, at, stop)]
    if kind in ("stopped", "crashed"):
        return interrupted(job, at, lost=kind == "crashed")
    if kind == "unfit" and job.state == "running" and release != at.catalog.types[job.type].release:
        return [taken_back(replace(job, newest_only=True), at)]
    if kind in ("wait", "changed"):
        return [after_unwinding(job, outcome, at, release)]
    if kind == "snooze":
        run_at = end_of_snooze(outcome, at.now)
        return [waiting(job, at.now, error=None, run_at=run_at, ended_attempt=EndedAttempt("snoozed"))]
    error = storable(outcome.error, limits.ERROR_CHARS) if outcome.error else None
    if kind == "skip":
        return [ended(job, at, "skipped", "not_open", error=error, ended_attempt=EndedAttempt("skipped"))]
    return [_failed(job, outcome, at, error or "the handler failed", chance)]


def end_of_snooze(outcome: Outcome, now: datetime) -> datetime:
    delay = outcome.until - now if outcome.until else outcome.delay or timedelta()
    return now + min(max(delay, timedelta()), LONGEST)


def _completed(job: Job, outcome: Outcome, at: Moment) -> Job:
    if outcome.result:
        try:
            check_value(bytes(outcome.result), "the result")
        except Invalid as error:
            return _failed(job, Outcome(job.id, outcome.token, "fail"), at, str(error), 0)
    attempt = EndedAttempt("completed", None, None, outcome.result or None, outcome.more)
    return ended(job, at, "completed", None, error=None, cancel=None, ended_attempt=attempt)


def _failed(job: Job, outcome: Outcome, at: Moment, error: str, chance: float) -> Job:
    traceback = outcome.traceback and storable(outcome.traceback, limits.TRACEBACK_CHARS)
    attempt = EndedAttempt("timed_out" if outcome.kind == "timeout" else "failed", error, traceback)
    job = replace(job, error=error, failures=job.failures + 1, ended_attempt=attempt)
    if outcome.kind in ("error", "timeout") and job.failures < job.attempts:
        pause = retry_wait(job.failures, job.backoff_seconds, job.max_backoff_seconds, chance)
        return waiting(job, at.now, run_at=at.now + pause)
    if outcome.kind == "timeout":
        return ended(job, at, "timed_out", "timeout")
    return ended(job, at, "failed", "arguments" if outcome.kind == "unfit" else "error")


def retry_wait(failures: int, backoff_seconds: float, max_backoff_seconds: float, chance: float) -> timedelta:
    """`chance` lengthens the wait by up to a fifth, so that jobs which failed together spread out."""
    doubled = backoff_seconds * 2.0 ** min(failures - 1, 64)
    return timedelta(seconds=min(doubled * (1 + JITTER * chance), max_backoff_seconds))
