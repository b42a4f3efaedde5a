"""The queues, one queue's lanes, and the jobs in one lane."""

from contextlib import suppress
from typing import get_args

from jobyard.errors import NotFound
from jobyard.messages.api import JobQuery
from jobyard.messages.commands import Verb
from jobyard.messages.definitions import LaneJobsQuery, LaneQuery, LanesQuery, LaneStatus
from jobyard.messages.settings import SYSTEM
from jobyard_overview.dashboard.definition_buttons import (
    lane_rate_button,
    new_queue_button,
    pause_button,
    queue_buttons,
)
from jobyard_overview.dashboard.job_buttons import job_buttons
from jobyard_overview.dashboard.visit import ROUTE_OF, Screens, View, Visit
from jobyard_overview.routes import jobs, lanes, queues

screens = Screens()

_IN_A_LANE: tuple[Verb, ...] = ("retry", "resume", "pause", "skip", "delete")


@screens.add("/queues", "queues")
async def show_queues(visit: Visit) -> View:
    ROUTE_OF[lanes.list_lanes].check_role(visit.caller)
    catalogs = await visit.catalogs()
    values = {
        "queues": {
            app: await visit.at(app=app).read_all(queues.list_queues)
            for app in sorted(catalogs)
            if app != SYSTEM
        },
        "blocking": await visit.read(jobs.list_summaries, JobQuery(blocking=True, system=True, limit=20)),
        "blocked": await visit.read(lanes.count_blocked_lanes),
        "job_buttons": lambda job: job_buttons(visit, job, catalogs, *_IN_A_LANE),
        "pause_button": lambda queue: pause_button(visit, "queue", queue),
        "new_queue_button": lambda app: new_queue_button(visit, app),
    }
    return View("queues.html", "Queues", values)


@screens.add("/apps/{app}/queues/{name}", "queues")
async def show_queue(visit: Visit) -> View:
    query, catalogs = visit.query(LanesQuery, limit=50), await visit.catalogs()
    page, queue = await visit.read(lanes.list_lanes, query), await visit.read(queues.get_queue)
    if query.key and not (page.items or query.status or query.cursor):
        # So that a lane can be given a rate limit before it has jobs.
        with suppress(NotFound):
            page.items.append(await visit.read(lanes.get_lane, LaneQuery(tenant=query.tenant, key=query.key)))
    firsts = await jobs.summaries_of(visit, [lane.first_job for lane in page.items if lane.first_job])
    values = {
        "queue": queue,
        "query": query,
        "lanes": page,
        "blocked": (await visit.read(lanes.count_blocked_lanes))[queue.app, queue.name],
        "rate_button": lambda lane: lane_rate_button(visit, lane, "Change rate limit"),
        "firsts": {job.id: job for job in firsts},
        "statuses": get_args(LaneStatus),
        "buttons": queue_buttons(visit, queue),
        "job_buttons": lambda job: job_buttons(visit, job, catalogs, *_IN_A_LANE),
    }
    return View("queue.html", f"Queue {queue.name}", values)


@screens.add("/apps/{app}/queues/{name}/lane", "queues")
async def show_lane(visit: Visit) -> View:
    query, catalogs = visit.query(LaneJobsQuery, limit=50), await visit.catalogs()
    in_lane, queue = await visit.read(lanes.list_lane_jobs, query), await visit.read(queues.get_queue)
    lane = await visit.read(lanes.get_lane, query)
    values = {
        "queue": queue,
        "lane": lane,
        "lane_jobs": in_lane,
        "buttons": lane_rate_button(visit, lane, "Change rate limit"),
        "job_buttons": lambda job: job_buttons(visit, job, catalogs, *_IN_A_LANE),
    }
    return View("lane.html", f"Lane of {queue.name}", values)
