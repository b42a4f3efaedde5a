"""The gates that a job must pass in order to start."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from jobyard.rates import Rate, parse_rate
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.limits.keys import is_waking, key_under

GateKind = Literal["paused", "back_off", "rate", "concurrency", "tenant_concurrency"]

_REASONS = {"paused": "paused", "back_off": "rate_limit", "rate": "rate_limit"}
# After a back-off where there is no rate: as many starts as may run at once, or else these, take a second.
_STARTS_SPACED, _SPACED_OVER = 10, timedelta(seconds=1)


class GateKey(NamedTuple):
    """`owner` is the kind of definition that it belongs to: a type, a queue, a tenant or a limit."""

    kind: GateKind
    owner: str
    name: str
    tenant: str | None = None
    key: str | None = None
    """It counts the jobs of this tenant and this key. None stands for all."""

    @property
    def reason(self) -> str:
        return _REASONS.get(self.kind, "concurrency_limit")

    @property
    def split(self) -> tuple[str | None, str | None]:
        return self.tenant, self.key


class Gate(NamedTuple):
    """It lets `most` jobs run at once or, if it has a `period`, start within any such period.

    That of a back-off is open until a job closes it, and then spaces `most` starts over the `period`.
    """

    key: GateKey
    most: int
    period: timedelta | None = None
    until: datetime | None = None
    """When it ceases to hold."""


def gates_of(catalog: Catalog, type: str, queue: str | None, tenant: str, keys: str) -> Iterator[Gate]:
    """A job without a tenant or without keys has empty text."""
    for each in (catalog.types.get(type), catalog.queues.get(queue or ""), catalog.tenants.get(tenant)):
        if each and each.pause:
            key = GateKey("paused", each.kind, each.name, tenant if each.kind == "tenant" else None)
            yield Gate(key, 0, None, each.pause.until)
    if type not in catalog.types:
        return
    settings, type = catalog.settings_for(tenant, catalog.types[type]), catalog.current_name(type)
    limits = [name for name in settings.limits if name in catalog.limits]
    if not limits:
        # One tenant's own terms must not change who shares a back-off.
        own = None if catalog.types[type].settings.tenant_concurrency is None else tenant
        most = settings.concurrency if own is None else settings.tenant_concurrency
        yield Gate(GateKey("back_off", "type", type, own), most or _STARTS_SPACED, _SPACED_OVER)
    if settings.concurrency is not None:
        yield Gate(GateKey("concurrency", "type", type), settings.concurrency)
    if settings.tenant_concurrency is not None:
        yield Gate(GateKey("tenant_concurrency", "type", type, tenant), settings.tenant_concurrency)
    for name in limits:
        for gate in _gates_of_limit(catalog, name, tenant, key_under(name, keys)):
            if gate.key.kind != "rate" or not is_waking(keys):
                yield gate


def _gates_of_limit(catalog: Catalog, name: str, tenant: str, key: str) -> Iterator[Gate]:
    settings, own = catalog.settings_for(tenant, catalog.limits[name]), rate_key(catalog, name, tenant, key)
    rate = parse_rate(settings.rate) if settings.rate else None
    spacing = rate if rate and rate.starts else (settings.concurrency or _STARTS_SPACED, _SPACED_OVER)
    yield Gate(GateKey("back_off", *own[1:]), *spacing)
    if settings.concurrency is not None:
        yield Gate(GateKey("concurrency", *own[1:]), settings.concurrency)
    if rate:
        yield Gate(own, *rate)


def for_party(gate: Gate, tenant: str, keys: str) -> Gate:
    """The same gate for another job, whose tenant has no terms of its own. Quicker than `gates_of`."""
    (kind, owner, name, of_tenant, key), most, period, until = gate
    if of_tenant is None and key is None:
        return gate
    split = None if of_tenant is None else tenant, None if key is None else key_under(name, keys)
    return Gate(GateKey(kind, owner, name, *split), most, period, until)


def rate_key(catalog: Catalog, limit: str, tenant: str, key: str) -> GateKey:
    settings = catalog.limits[limit].settings
    return GateKey(
        "rate", "limit", limit, tenant if settings.per_tenant else None, key if settings.key_field else None
    )


def has_gates(catalog: Catalog) -> bool:
    """Whether any job of the app may have one, apart from back-offs."""
    kinds = [*((type, None) for type in catalog.types), *(("", queue) for queue in catalog.queues)]
    gates = (gate for kind in kinds for gate in gates_of(catalog, *kind, "", ""))
    return bool(catalog.tenants) or any(gate.key.kind != "back_off" for gate in gates)


def rate_of(catalog: Catalog, limit: str, tenant: str | None) -> Rate | None:
    rate = catalog.settings_for(tenant, catalog.limits[limit]).rate if limit in catalog.limits else None
    return parse_rate(rate) if rate else None
