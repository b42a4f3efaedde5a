"""One mail to one recipient: its job's arguments, and the message made of them."""

import secrets
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP

from msgspec import Struct, field

from jobyard.mail_addresses import check_address
from jobyard.messages.fields import Time
from jobyard.names import Name

# Not every server takes 8-bit text.
_POLICY = SMTP.clone(cte_type="7bit")


class Mail(Struct, kw_only=True):
    to: str
    subject: str
    text: str
    date: Time
    id: Name = field(default_factory=lambda: secrets.token_hex(16))
    """The same in every attempt, so that a mailbox can tell a mail that was sent twice."""

    def __post_init__(self) -> None:
        check_address("to", self.to)

    def as_message(self, sender: Address) -> EmailMessage:
        message = EmailMessage(_POLICY)
        message["From"], message["To"], message["Date"] = sender, self.to, self.date
        message["Subject"] = _one_line(self.subject)
        message["Message-ID"] = f"<{self.id}@{sender.domain}>"
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(self.text)
        return message


def _one_line(text: str) -> str:
    """The email package decodes what looks like an encoded word, and that may hold a line break."""
    return "".join(char if char.isprintable() else " " for char in text).replace("=?", "= ?")
