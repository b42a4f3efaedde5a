"""The API's routes, one subject a file."""

from jobyard_overview.routes import (
    actions,
    apps,
    audit,
    enqueue,
    jobs,
    overview,
    queues,
    settings,
    tasks,
    tokens,
)

ROUTES = [
    route
    for module in (enqueue, actions, jobs, overview, apps, tasks, queues, settings, tokens, audit)
    for route in module.routes
]
