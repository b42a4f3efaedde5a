"""Stores a turn's mail as jobs of the app `system`. The inbox takes them without that app's lock."""

from asyncpg import Connection

from jobyard.messages.codec import encode
from jobyard.messages.settings import SYSTEM
from jobyard_scheduler.mail.message import Mail
from jobyard_scheduler.rules.changes import Changes
from jobyard_server.catalog.system_app import SEND_MAIL, mail_labels
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


async def post(connection: Connection, changes: Changes) -> None:
    jobs = [
        (
            encode(Mail(to=to, subject=letter.subject, text=letter.text, date=changes.now)),
            {
                "description": f"To {to}: {letter.subject}",
                "tenant": letter.tenant,
                "labels": mail_labels(letter.job_id),
            },
        )
        for letter in changes.letters
        for to in letter.to
    ]
    args, options = zip(*jobs, strict=True)
    await sql.post.rows(
        connection,
        app=SYSTEM,
        type=SEND_MAIL,
        args=args,
        options=options,
        caller=f"nats:{changes.catalog.app}",
    )
