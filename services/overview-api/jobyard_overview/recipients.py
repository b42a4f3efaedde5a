"""Finds the addresses of those whom a cancel is to notify."""

from jobyard.errors import Forbidden
from jobyard.mail_addresses import distinct, is_address
from jobyard.messages.api import RECIPIENT_ROLES, Job
from jobyard.messages.codec import convert
from jobyard.messages.commands import Notice
from jobyard.messages.jobs import Content
from jobyard.messages.tokens import PERSON_PREFIX
from jobyard_overview.access import OPERATORS
from jobyard_overview.calls import Call
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


async def notice_for(call: Call, job: Job, recipients: list[str]) -> Notice:
    """A user reaches only addresses that an admin or the provider of single sign-on has given."""
    may_name_anyone = call.caller.token.role in OPERATORS
    addresses = [each for each in recipients if each not in RECIPIENT_ROLES]
    if addresses and not may_name_anyone:
        raise Forbidden(
            f"notify: only operators and admins may give addresses: choose from {', '.join(RECIPIENT_ROLES)}"
        )
    content = convert(job.content or {}, Content)
    async with call.backend.database.connection() as connection:
        found = await sql.addresses.row(
            connection,
            id=job.id,
            app=job.app,
            tenant=job.tenant,
            owner=content.owner,
            people=f"http:{PERSON_PREFIX}",
        )
    assert found
    of_role: dict[str, list[str]] = {role: found[role] for role in RECIPIENT_ROLES}
    if is_address(person := found["person"] or ""):
        of_role["starter"].append(person)
    of_role["admins"] += (await call.catalogs())[job.app].settings.notify
    if may_name_anyone and content.owner and not of_role["content_owner"] and is_address(content.owner):
        of_role["content_owner"] = [content.owner]
    roles = [role for role in RECIPIENT_ROLES if role in recipients]
    return Notice(
        to=distinct([*addresses, *(address for role in roles for address in of_role[role])]),
        no_address=[role for role in roles if not of_role[role]],
        description=job.description,
        content=content,
    )
