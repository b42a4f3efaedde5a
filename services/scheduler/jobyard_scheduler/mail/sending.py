"""Runs a `send_mail` job: hands one mail to the SMTP server, and says whether to try again."""

import logging
from contextlib import closing, suppress

import aiosmtplib

from jobyard.errors import Fail, Invalid, Unavailable
from jobyard.messages.codec import decode
from jobyard.messages.leases import Lease
from jobyard_scheduler.mail.message import Mail
from jobyard_scheduler.mail.settings import MailSettings

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 60
_STARTTLS = {"tls": False, "starttls": True, "starttls_if_offered": None, "none": False}
_LOGIN_REQUIRED = 530


async def send_mail(settings: MailSettings | None, lease: Lease) -> None:
    try:
        mail = decode(lease.args, Mail)
    except Invalid as error:
        raise Fail(str(error)) from None
    try:
        if not settings:
            raise Fail("no mail server is set: give the schedulers JOBYARD_SMTP_URL, then retry this job")
        await send(settings, mail)
    except (Fail, Unavailable) as error:
        # System jobs are out of sight in the lists, and a broken mail setting should not be.
        log.warning("mail job %s was not sent: %s", lease.job_id, error)
        raise


async def send(settings: MailSettings, mail: Mail) -> None:
    try:
        await _converse(settings, mail)
    except aiosmtplib.SMTPAuthenticationError as error:
        # Its text is the server's, which may repeat what it was sent.
        raise Unavailable(
            f"the mail server refused the user and password in JOBYARD_SMTP_URL ({error.code})"
        ) from None
    except aiosmtplib.SMTPRecipientsRefused as error:
        raise _refusal("recipient", error.recipients[0]) from None
    except aiosmtplib.SMTPDataError as error:
        raise _refusal("mail", error) from None
    except (aiosmtplib.SMTPException, OSError) as error:
        raise Unavailable(f"the mail server {settings.host}:{settings.port} took no mail: {error}") from None


def client_for(settings: MailSettings, answer_seconds: float) -> aiosmtplib.SMTP:
    return aiosmtplib.SMTP(
        hostname=settings.host,
        port=settings.port,
        username=settings.username,
        password=settings.password,
        use_tls=settings.encryption == "tls",
        start_tls=_STARTTLS[settings.encryption],
        tls_context=settings.trust,
        timeout=answer_seconds,
    )


async def _converse(settings: MailSettings, mail: Mail) -> None:
    with closing(client_for(settings, _ANSWER_SECONDS)) as client:
        await client.connect()
        await client.sendmail(
            settings.sender.addr_spec, [mail.to], mail.as_message(settings.sender).as_bytes()
        )
        # The server has the mail, so nothing from here on may cause another attempt.
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=1)


def _refusal(what: str, error: aiosmtplib.SMTPResponseException) -> Exception:
    """What is wrong with the settings can be put right, so only a verdict on this mail is final."""
    kind = Fail if error.code >= 500 and error.code != _LOGIN_REQUIRED else Unavailable
    return kind(f"the mail server refused the {what}: {error.code} {' '.join(error.message.split())}")
