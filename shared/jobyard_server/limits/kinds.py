"""The gates that a job must pass in order to start."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from jobyard.rates import Rate, parse_rate
from jobyard_server.catalog.catalog import Catalog

GateKey = tuple[str, str, str | None]
"""A scope, a name within it, and the tenant whose jobs it counts, or None for those of all tenants."""


class Gate(NamedTuple):
    """It lets `most` jobs run at once or, if it has a `period`, start within any such period."""

    key: GateKey
    reason: str
    most: int
    period: timedelta | None = None
    until: datetime | None = None
    """When it ceases to hold."""


def gates_of(catalog: Catalog, type: str, queue: str | None, tenant: str | None) -> Iterator[Gate]:
    """With None for the tenant, only those that hold for every tenant. A job without one has empty text."""
    for defined in (catalog.types.get(type), catalog.queues.get(queue or "")):
        if defined and defined.pause:
            yield Gate(
                (f"pause of {defined.kind}", defined.name, None), "paused", 0, None, defined.pause.until
            )
    if type not in catalog.types:
        return
    settings, type = catalog.types[type].settings, catalog.current_name(type)
    if settings.concurrency is not None:
        yield Gate(("concurrency", type, None), "concurrency_limit", settings.concurrency)
    if settings.tenant_concurrency == 0:
        yield Gate(("tenant_concurrency", type, None), "concurrency_limit", 0)
    elif settings.tenant_concurrency and tenant is not None:
        yield Gate(("tenant_concurrency", type, tenant), "concurrency_limit", settings.tenant_concurrency)
    if settings.limit and (rate := rate_of(catalog, settings.limit)):
        per_tenant = catalog.limits[settings.limit].settings.per_tenant and rate.starts > 0
        if not per_tenant or tenant is not None:
            key = ("rate", settings.limit, tenant if per_tenant else None)
            yield Gate(key, "rate_limit", rate.starts, rate.period)


def has_gates(catalog: Catalog) -> bool:
    """Whether any job of the app may have one."""
    of_types = (any(gates_of(catalog, type, None, "")) for type in catalog.types)
    return any(of_types) or any(any(gates_of(catalog, "", queue, "")) for queue in catalog.queues)


def rate_of(catalog: Catalog, limit: str | None) -> Rate | None:
    defined = catalog.limits.get(limit or "")
    return parse_rate(defined.settings.rate) if defined and defined.settings.rate else None
