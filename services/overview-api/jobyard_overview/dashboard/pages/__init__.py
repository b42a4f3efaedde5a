"""The dashboard's pages, one part of the navigation a file."""

from jobyard_overview.dashboard.pages import (
    audit,
    errors,
    figures,
    flow,
    job,
    job_list,
    overview,
    queues,
    settings,
    tasks,
    tokens,
)

SCREENS = [
    screen
    for module in (overview, job_list, job, flow, errors, figures, tasks, queues, settings, tokens, audit)
    for screen in module.screens
]
