"""The API's routes, one subject a file."""

from jobyard_overview.routes import (
    actions,
    apps,
    audit,
    bulk,
    enqueue,
    errors,
    events,
    figures,
    flows,
    jobs,
    lanes,
    overview,
    queues,
    settings,
    subscribers,
    task_search,
    tasks,
    tenants,
    tokens,
    totals,
)

_MODULES = (
    enqueue,
    bulk,
    actions,
    jobs,
    flows,
    overview,
    totals,
    figures,
    errors,
    events,
    subscribers,
    apps,
    tasks,
    task_search,
    queues,
    lanes,
    tenants,
    settings,
    tokens,
    audit,
)

ROUTES = [route for module in _MODULES for route in module.routes]
