"""Gates in words, for a job's status, its explanation and a tenant's page."""

from jobyard.names import counted
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.limits.kinds import Gate, GateKey


def subject_of(key: GateKey) -> str:
    """Like "the limit crm". A tenant's name may be any text, and is left out."""
    return "the tenant" if key.owner == "tenant" else f"the {key.owner} {key.name}"


def allowance(catalog: Catalog, gate: Gate) -> str:
    """Of a rate or a concurrency limit. Like "2 jobs at once for each tenant and host"."""
    key, defined = gate.key, catalog.of_kind("limit" if gate.key.owner == "limit" else "type")[gate.key.name]
    amount = catalog.settings_for(key.tenant, defined).rate if gate.period else None
    is_own = key.tenant and key.kind in catalog.tenant(key.tenant).terms_for(defined)
    whose = [] if key.tenant is None else ["this tenant" if is_own else "each tenant"]
    whose += [] if key.key is None else [f"each {defined.settings.key_field}"]
    return f"{amount or counted(gate.most, 'job') + ' at once'} for {' and '.join(whose) or 'all tenants'}"
