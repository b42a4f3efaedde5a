"""What a server's word about an attempt means for its job."""

import random
from datetime import timedelta

from jobyard import limits
from jobyard.durations import LONGEST
from jobyard.errors import Invalid
from jobyard.messages.leases import Outcome, Report, Server
from jobyard.values import check_value, storable
from jobyard_scheduler.rules.changes import Changes, LogRow
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.retries import retry_wait
from jobyard_scheduler.rules.transitions import (
    close_attempt,
    end,
    end_as_stopped,
    interrupt,
    let_go,
    take_back,
    wait,
)


def record_report(changes: Changes, job: Job, report: Report) -> None:
    if report.active and job.claiming:
        job.claiming, job.started_at = None, changes.now
        changes.count_start(job)
    if report.progress is not None:
        job.progress = report.progress
        job.progress_message = report.message and storable(report.message, limits.NOTE_CHARS)
    for line in report.lines:
        # The slack is for the line that says that the log was cut.
        if job.log_bytes <= line.offset <= limits.LOG_BYTES + limits.KIB:
            level, logger = storable(line.level, limits.TEXT_CHARS), storable(line.logger, limits.TEXT_CHARS)
            message = storable(line.message, limits.LOG_BYTES)
            changes.log_lines.append(
                LogRow(job.id, line.offset, job.attempt, line.at, level, logger, message)
            )
            job.log_bytes = line.offset + line.size
    changes.touch(job)


def record_outcome(changes: Changes, job: Job, outcome: Outcome, server: Server) -> None:
    kind = outcome.kind
    if job.finished_at:
        let_go(changes, job)
    elif kind == "completed":
        _complete(changes, job, outcome)
    elif job.stop:
        end_as_stopped(changes, job)
    elif kind in ("stopped", "crashed"):
        # A held job's server has only confirmed that nobody knows how far it got.
        if job.state == "running":
            interrupt(changes, job, lost=kind == "crashed")
    elif (
        kind == "unfit"
        and job.state == "running"
        and server.release != changes.catalog.types[job.type].release
    ):
        job.newest_only = True
        take_back(changes, job)
    elif kind == "snooze":
        close_attempt(changes, job, "snoozed")
        delay = outcome.until - changes.now if outcome.until else outcome.delay or timedelta()
        job.token, job.error, job.run_at = None, None, changes.now + min(max(delay, timedelta()), LONGEST)
        wait(changes, job)
    else:
        job.error = storable(outcome.error, limits.ERROR_CHARS) if outcome.error else None
        _end_badly(changes, job, outcome)


def _complete(changes: Changes, job: Job, outcome: Outcome) -> None:
    if outcome.result:
        try:
            check_value(bytes(outcome.result), "the result")
        except Invalid as error:
            job.error = str(error)
            _end_badly(changes, job, Outcome(job.id, outcome.token, "fail"))
            return
    assert job.started_at
    job.result, job.error, job.cancel = outcome.result or None, None, None
    changes.figures.run_seconds[job.average_key].append((changes.now - job.started_at).total_seconds())
    job.more = outcome.more
    end(changes, job, "completed", None)


def _end_badly(changes: Changes, job: Job, outcome: Outcome) -> None:
    if outcome.kind == "skip":
        close_attempt(changes, job, "skipped")
        end(changes, job, "skipped", "not_open")
        return
    job.error = job.error or "the handler failed"
    traceback = outcome.traceback and storable(outcome.traceback, limits.TRACEBACK_CHARS)
    close_attempt(changes, job, "timed_out" if outcome.kind == "timeout" else "failed", traceback)
    job.failures += 1
    if outcome.kind in ("error", "timeout") and job.failures < job.attempts:
        pause = retry_wait(job.failures, job.backoff_seconds, job.max_backoff_seconds, random.random())
        job.token, job.run_at = None, changes.now + pause
        wait(changes, job, "retrying")
    elif outcome.kind == "timeout":
        end(changes, job, "timed_out", "timeout")
    else:
        end(changes, job, "failed", "arguments" if outcome.kind == "unfit" else "error")
