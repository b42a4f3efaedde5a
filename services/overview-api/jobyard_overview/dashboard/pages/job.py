"""One job, and its whole log."""

from contextlib import suppress

from jobyard.errors import NotFound
from jobyard.messages.api import Job, Paging
from jobyard.messages.definitions import TaskView
from jobyard_overview.dashboard.definition_buttons import run_buttons
from jobyard_overview.dashboard.job_buttons import edit_arguments, job_buttons
from jobyard_overview.dashboard.pages.flow import flow_parts
from jobyard_overview.dashboard.timeline import timeline
from jobyard_overview.dashboard.visit import Screens, View, Visit
from jobyard_overview.dashboard.why import chain_from
from jobyard_overview.routes import errors, figures, jobs, lanes, tasks

screens = Screens()

_LAST_LINES = 100
_DEPENDENCIES = 50


@screens.add("/jobs/{id}", "jobs")
async def show_job(visit: Visit) -> View:
    job, catalogs = await visit.read(jobs.get_job), await visit.catalogs()
    tail, task = await _start_of_tail(visit, job), await _task_of(visit, job)
    values = {
        "job": job,
        "buttons": job_buttons(visit, job, catalogs),
        "edit_arguments": edit_arguments(visit, job),
        "chain": await chain_from(visit, job, catalogs) if job.state == "waiting" else [],
        "timeline": timeline(job),
        "flow": await flow_parts(visit),
        "dependencies": await jobs.summaries_of(visit, (job.waits_for + job.depends_on)[:_DEPENDENCIES]),
        "log": await visit.read(jobs.get_log, Paging(limit=_LAST_LINES, cursor=tail)),
        "log_is_cut": tail is not None,
        "task": task,
        "task_buttons": run_buttons(visit, task, catalogs[job.app]) if task else [],
        "error_group": await errors.group_of(visit, job) if visit.may(errors.get_error) else None,
        "sees_figures": visit.may(figures.get_figures),
        "sees_lanes": visit.may(lanes.list_lane_jobs),
    }
    return View("job.html", f"Job {job.id}", values)


@screens.add("/jobs/{id}/log", "jobs", live=False)
async def show_log(visit: Visit) -> View:
    job, log = await visit.read(jobs.get_job), await visit.read(jobs.get_log, visit.query(Paging, limit=500))
    return View("log.html", f"Log of job {job.id}", {"job": job, "log": log})


async def _start_of_tail(visit: Visit, job: Job) -> str | None:
    """The cursor of the log's last lines, or None if those are all of it."""
    async with visit.backend.database.connection() as connection:
        rows = await connection.fetch(
            "SELECT position FROM jobyard.log_lines WHERE job_id = $1 ORDER BY 1 DESC OFFSET $2 LIMIT 2",
            job.id,
            _LAST_LINES - 1,
        )
    return str(rows[0]["position"]) if len(rows) == 2 else None


async def _task_of(visit: Visit, job: Job) -> TaskView | None:
    with suppress(NotFound):
        return await visit.at(app=job.app, name=job.task).read(tasks.get_task) if job.task else None
    return None
