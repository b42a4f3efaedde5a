"""The API's routes, one subject a file."""

from jobyard_overview.routes import actions, apps, audit, enqueue, jobs, overview, settings, tasks, tokens

ROUTES = [
    route
    for module in (enqueue, jobs, actions, overview, apps, tasks, settings, tokens, audit)
    for route in module.routes
]
