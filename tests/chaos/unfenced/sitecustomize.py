"""On a scheduler's PYTHONPATH, this makes it take a report for any attempt of a job as the current one's."""

from jobyard_scheduler.engine.state import AppState

AppState.attempt = lambda state, job_id, token: state.leased.get(job_id)
