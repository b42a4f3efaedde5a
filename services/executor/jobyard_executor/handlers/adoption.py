"""Readies a process for running handlers. This comes before their app is imported."""

from jobyard.flows.timeouts import notice_timeouts
from jobyard_executor.handlers.awaiting import notice_dropped_handlers, pass_on_stop_iteration
from jobyard_executor.handlers.job_log import capture_logs
from jobyard_executor.handlers.printing import capture_printing
from jobyard_executor.handlers.surroundings import Surroundings


def adopt_process() -> Surroundings:
    # First, so that the service's log has the real standard error.
    capture_logs()
    capture_printing()
    notice_dropped_handlers()
    pass_on_stop_iteration()
    notice_timeouts()
    return Surroundings()
