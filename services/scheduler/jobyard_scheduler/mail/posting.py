"""Stores a turn's mail as jobs of the app `system`. The inbox takes them without that app's owner."""

from jobyard.messages.codec import encode
from jobyard.messages.settings import SYSTEM
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.mail.message import Mail
from jobyard_server.catalog.system_app import SEND_MAIL, mail_labels
from jobyard_server.database.statements import Statements, Writes

sql = Statements(__file__)


def add_writes(writes: Writes, turn: Turn) -> None:
    if mail := [(to, email) for email in turn.emails for to in email.to]:
        args = [encode(Mail(to=to, subject=each.subject, text=each.text, date=turn.now)) for to, each in mail]
        options = [
            {
                "description": f"To {to}: {each.subject}",
                "tenant": each.tenant,
                "labels": mail_labels(each.job_id),
            }
            for to, each in mail
        ]
        writes.add(
            sql.post, app=SYSTEM, type=SEND_MAIL, args=args, options=options, caller=f"nats:{turn.app}"
        )
