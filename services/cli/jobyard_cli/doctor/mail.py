"""Signs in at the mail server, and sends a mail only if it is asked to."""

import os
from contextlib import closing
from datetime import UTC, datetime

import aiosmtplib

from jobyard.errors import Fail, Unavailable
from jobyard_cli.doctor.findings import Check, fail, note, ok
from jobyard_scheduler.mail.message import Mail
from jobyard_scheduler.mail.sending import client_for, send
from jobyard_scheduler.mail.settings import mail_settings


async def check_mail(recipient: str | None) -> Check:
    if not (settings := mail_settings(os.environ)):
        yield (fail if recipient else note)("no mail server is set", "set JOBYARD_SMTP_URL to send mail")
        return
    where = f"{settings.host}:{settings.port}"
    try:
        with closing(client_for(settings, 5)) as client:
            await client.connect()
            # A server that wants a login, or another sender, says so here.
            await client.mail(settings.sender.addr_spec)
            await client.quit()
    except aiosmtplib.SMTPAuthenticationError as error:
        # Its text is the server's, which may repeat what it was sent.
        yield fail(f"{where} refused the user and password ({error.code})", "correct JOBYARD_SMTP_URL")
        return
    except aiosmtplib.SMTPSenderRefused as error:
        remedy = "correct JOBYARD_MAIL_FROM, or put a user and password into JOBYARD_SMTP_URL"
        yield fail(f"{where} refused the sender: {error.code} {error.message}", remedy)
        return
    except (aiosmtplib.SMTPException, OSError) as error:
        remedy = "check JOBYARD_SMTP_URL and any firewall; for a private CA, set JOBYARD_SMTP_CA_FILE"
        yield fail(f"{where} cannot be used: {error}", remedy)
        return
    yield ok(f"{where} takes mail from {settings.sender.addr_spec}")
    if recipient:
        text = "`jobyard doctor` sent this mail, to show that Jobyard can reach you.\n"
        try:
            await send(settings, Mail(to=recipient, subject="Test mail", text=text, date=datetime.now(UTC)))
        except (Fail, Unavailable) as error:
            yield fail(str(error), "check the address, and to whom the server lets this sender write")
        else:
            yield ok(f"sent a mail to {recipient}")
