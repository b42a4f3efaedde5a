"""Mail in both directions, in Maildir folders: a tenant has an inbox, and a mailbox for each role."""

import asyncio
import email.policy
import hashlib
from email.message import EmailMessage
from pathlib import Path

from casework.application import app
from casework.database import DAY, read_or_skip, write, write_sync
from casework.folders import tenant_folder, write_file
from casework.patterns import delete_old, enqueue_recurring
from jobyard import Context

# Sending and reading share one allowance, as they would at a mail provider, however many servers run.
mail_server = app.limit("mail_server", rate="20/1s")


def deliver(tenant: str, mailbox: str, key: str, subject: str, body: str = "") -> None:
    """The key names the file, so delivering again replaces a message that is still unread."""
    message = EmailMessage()
    message["To"] = f"{mailbox}@{tenant}.example"
    message["Subject"] = " ".join(subject.split())
    message.set_content(body or subject)
    maildir = tenant_folder("mail", tenant) / mailbox
    for part in ("tmp", "cur"):
        (maildir / part).mkdir(parents=True, exist_ok=True)
    write_file(maildir / "new" / key, message.as_bytes())


async def notify(tenant: str, role: str, subject: str, occasion: object) -> None:
    """Mails the role once for this subject and occasion, however often the calling job is repeated."""
    key = hashlib.sha256(repr((tenant, role, subject, occasion)).encode()).hexdigest()[:32]
    await write(
        "INSERT OR IGNORE INTO notifications (key, tenant, role, subject)"
        " SELECT :key, tenant, :role, :subject FROM tenants WHERE tenant = :tenant",
        key=key,
        tenant=tenant,
        role=role,
        subject=subject,
    )
    await send_notification.options(tenant=tenant, unique=key).enqueue(key)


@app.job(limit=mail_server)
async def send_notification(ctx: Context, key: str) -> None:
    note = await read_or_skip("SELECT * FROM notifications WHERE key = :key AND sent_at IS NULL", key=key)
    await asyncio.to_thread(deliver, note["tenant"], note["role"], key, note["subject"])
    await write("UPDATE notifications SET sent_at = :now WHERE key = :key", key=key)


@app.task(title="Incoming mail", group="scheduled", every=0, error_window="4h", error_pause="1h", slots=0)
async def mail_sync(ctx: Context) -> int:
    """Has every connected inbox read, so that new mail opens cases."""
    return await enqueue_recurring(
        ctx, read_inbox, "mailboxes", "check_at", args=["tenant"], seconds=5, where="connected"
    )


@app.job(limit=mail_server, timeout="5m")
def read_inbox(ctx: Context, tenant: str) -> int:
    inbox = tenant_folder("mail", tenant) / "inbox"
    unread = sorted(inbox.glob("new/*"))
    for path in unread:
        _open_case(tenant, path)
        path.replace(inbox / "cur" / f"{path.name}:2,S")
    return len(unread)


def _open_case(tenant: str, path: Path) -> None:
    message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    part = message.get_body(["plain"])
    try:
        body = part.get_content() if part else ""
    except LookupError:
        # One message in an unknown character set must not hold up the rest of the inbox.
        body = ""
    # The key keeps a message from opening a second case if the job dies before it marks it as read.
    write_sync(
        "INSERT INTO cases (tenant, mail_key, title, body, answer_by)"
        " VALUES (:tenant, :key, :title, :body, :now + 10) ON CONFLICT DO NOTHING",
        tenant=tenant,
        key=path.name,
        title=str(message.get("Subject", "")),
        body=body,
    )


@app.task(title="Old notifications", group="maintenance", every="6h", error_window="1d", error_pause="3d")
async def delete_old_notifications(ctx: Context) -> int:
    """Forgets notifications 30 days after they were sent."""
    return await delete_old(ctx, "notifications", "sent_at", keep=30 * DAY)
