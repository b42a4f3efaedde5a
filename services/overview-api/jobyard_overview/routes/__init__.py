"""The API's routes, one subject a file."""

from jobyard_overview.routes import actions, apps, enqueue, jobs, overview, tokens

ROUTES = [route for module in (enqueue, jobs, actions, overview, apps, tokens) for route in module.routes]
