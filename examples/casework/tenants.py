"""A tenant's upgrades, its scripts, and its end."""

import shutil
from contextlib import suppress
from typing import Literal, get_args

from casework.application import app
from casework.database import DAY, read_sync, write, write_sync
from casework.exports import export_documents, request_export
from casework.folders import Area, tenant_folder
from casework.mail import notify
from casework.patterns import due, enqueue_due, enqueue_recurring
from jobyard import Context, Skip

_LATEST = "(SELECT {} FROM packages WHERE packages.package = tenants.package)"
# Short enough to watch.
_NOTICE = "3s"


@app.task(
    title="Expired tenants", group="scheduled", every="6h", error_window="1d", error_pause="1d", slots=0
)
async def delete_expired_tenants(ctx: Context) -> int:
    """Stops the work of tenants whose contract has run out, and has their data removed."""
    async with due(ctx, "tenants", "expires_at", where="state = 'active'", mark="state = 'expired'") as rows:
        for row in rows:
            await app.cancel_jobs(tenant=row["tenant"], state=["waiting"])
            # The deletion itself has no tenant, or a repeat of this batch would cancel it.
            await delete_tenant.options(unique=row["tenant"]).enqueue(row["tenant"])
    return len(rows)


@app.job(priority="low")
def delete_tenant(ctx: Context, tenant: str) -> None:
    write_sync(
        "DELETE FROM tenants WHERE tenant = :tenant AND expires_at <= :now",
        "UPDATE tenants SET state = 'active' WHERE tenant = :tenant",
        tenant=tenant,
    )
    if read_sync("SELECT * FROM tenants WHERE tenant = :tenant", tenant=tenant):
        raise Skip("the tenant has renewed")
    for area in get_args(Area):
        if (folder := tenant_folder(area, tenant)).exists():
            shutil.rmtree(folder)


@app.task(
    title="Tenant upgrades", group="scheduled", every="6h", error_window="1d", error_pause="1d", slots=0
)
async def tenant_upgrades(ctx: Context) -> int:
    """Brings tenants to the latest release of their package."""
    return await enqueue_due(
        ctx,
        upgrade_tenant,
        "tenants",
        _LATEST.format("released_at"),
        args=["tenant", "due"],
        where="state = 'active' AND (expires_at IS NULL OR expires_at > :now)"
        f" AND offered_version < {_LATEST.format('version')}",
        mark=f"offered_version = {_LATEST.format('version')}",
    )


@app.job
async def upgrade_tenant(ctx: Context, tenant: str, released_at: float) -> None:
    """A flow. The tenant's admin is warned, and may send the signal `postpone` with a number of hours."""
    await ctx.undo("apologize", announce_failed_upgrade.prepare(tenant, released_at))
    await ctx.step("warn", notify, tenant, "admin", "Your package is about to be upgraded", released_at)
    with suppress(TimeoutError):
        hours = await ctx.wait_for("postpone", int, timeout=_NOTICE)
        await ctx.sleep("postponed", f"{min(max(hours, 0), 72)}h")
    await ctx.run("back-up", export_documents.prepare(tenant))
    upgrade = f"UPDATE tenants SET version = {_LATEST.format('version')} WHERE tenant = :name"
    await ctx.step("upgrade", write, upgrade, name=tenant)
    await ctx.step("announce", notify, tenant, "admin", "Your package has been upgraded", released_at)


@app.job
async def announce_failed_upgrade(ctx: Context, tenant: str, released_at: float) -> None:
    await notify(tenant, "admin", "Your upgrade was not finished", released_at)


@app.task(
    title="Maintenance scripts", group="scheduled", every=0, error_window="4h", error_pause="1d", slots=0
)
async def maintenance_scripts(ctx: Context) -> int:
    """Starts the daily scripts that each tenant has set up."""
    return await enqueue_recurring(
        ctx, run_script, "scripts", "run_at", args=["tenant", "script"], seconds=DAY
    )


@app.job(priority="low")
async def run_script(ctx: Context, tenant: str, script: Literal["close_answered_cases", "export"]) -> None:
    match script:
        case "close_answered_cases":
            await write(
                "UPDATE cases SET state = 'closed' WHERE tenant = :t AND state = 'answered'", t=tenant
            )
        case "export":
            await request_export(tenant, request=ctx.job_id)
