"""A real SMTP server on loopback, in the test's event loop, that keeps what it is given."""

import asyncio
import ssl
from email import message_from_bytes, policy

from aiosmtpd.smtp import SMTP, AuthResult

from tests.support.processes import free_port
from tests.support.waiting import until


class PostOffice:
    def __init__(self):
        self.port = free_port()
        self.mail, self.raw, self.logins, self.asked = [], [], [], []
        self.answers = {}
        """For a recipient, what to answer before accepting them."""
        self.working = asyncio.Event()
        """While it is clear, the server hangs."""
        self.working.set()
        self._server = None

    async def open(self, certificate=None, *, implicit_tls=False):
        context = None
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificate.configure_cert(context)
        options = {"hostname": "post.test", "authenticator": self._log_in, "auth_require_tls": False}
        self._server = await asyncio.get_running_loop().create_server(
            lambda: SMTP(self, tls_context=None if implicit_tls else context, **options),
            "127.0.0.1",
            self.port,
            ssl=context if implicit_tls else None,
        )
        return self

    def close(self):
        self.working.set()
        if self._server:
            self._server.close()

    async def received(self, count):
        await until(lambda: len(self.mail) >= count)
        return self.mail

    def _log_in(self, server, session, envelope, mechanism, login):
        encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.logins.append((login.login.decode(), login.password.decode(), encrypted))
        if login.password == b"wrong-secret":
            return AuthResult(success=False, handled=False, message="535 wrong-secret is not the password")
        return AuthResult(success=True)

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.asked.append(address)
        await self.working.wait()
        if self.answers.get(address):
            return self.answers[address].pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        assert envelope.rcpt_tos == [message["To"]]
        message.encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.mail.append(message)
        self.raw.append(envelope.content)
        return "250 OK"
