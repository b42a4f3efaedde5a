"""The buttons that pause a tenant and change its terms."""

from jobyard.messages.tenants import TenantView, Term
from jobyard_overview.dashboard.buttons import Button, button
from jobyard_overview.dashboard.definition_buttons import may_override, settings_handlers
from jobyard_overview.dashboard.visit import Visit
from jobyard_overview.routes import tenants


def tenant_pause_button(visit: Visit, view: TenantView) -> list[Button]:
    """Resumes the tenant if it is paused."""
    if not visit.caller.sees_all_tenants:
        return []
    visit, name = visit.at(app=view.app), f"{view.tenant} in {view.app}"
    how = {"query": {"tenant": view.tenant}, "revision": view.revision}
    if view.paused:
        return button(visit, tenants.resume_tenant, "Resume the tenant", f"Resumed {name}", **how)
    return button(
        visit,
        tenants.pause_tenant,
        "Pause the tenant",
        f"Paused {name}",
        question=f"Pause {name}?",
        advice="Its jobs are still accepted, and wait. Those that run now go on.",
        confirm="Pause tenant",
        fields="pause",
        **how,
    )


def term_button(visit: Visit, view: TenantView, term: Term) -> list[Button]:
    if not may_override(visit, term.kind):
        return []
    return button(
        visit.at(app=view.app, name=term.name),
        settings_handlers(term.kind)[0],
        "Change",
        f"Changed the terms of {view.tenant}",
        query={"tenant": view.tenant},
        question=f"{term.field} of the {term.kind} {term.name}, for {view.tenant}",
        advice=f"Other tenants have {'no limit' if term.usual is None else term.usual}.",
        confirm="Save",
        fields=f"own-{term.field}",
        values={term.field: term.override},
        revision=view.revision,
    )
