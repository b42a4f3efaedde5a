"""Answers requests that come over NATS."""

import logging
from collections.abc import Awaitable, Callable

from nats.aio.msg import Msg

from jobyard.bus import Bus, Listener
from jobyard.errors import Invalid, Refused
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.replies import Reply
from jobyard.names import quoted
from jobyard_server.runtime.loops import log_fault

log = logging.getLogger(__name__)


def answering(bus: Bus, handle: Callable[[str, Msg], Awaitable[object]]) -> Listener:
    """A listener that replies with what `handle(app, message)` returns or raises. None means not yet."""

    async def listener(message: Msg) -> None:
        # NATS checks no reply subject, so a sender could have the answer published with a service's rights.
        # What comes from another account is given one below _R_.
        if message.reply and not message.reply.startswith(("_INBOX.", "_R_.")):
            log.warning("dropped a message on %s: its reply subject is no _INBOX", quoted(message.subject))
            return
        try:
            answer = await handle(subjects.app_of(message.subject), message)
        except Refused as refusal:
            answer = refusal
        except Exception as error:
            log_fault(f"a request on {quoted(message.subject)}", error)
            answer = Invalid(f"the service could not handle this ({type(error).__name__}): see its log")
        if message.reply and answer is not None:
            await bus.publish(message.reply, encode(Reply.of(answer)))
        elif isinstance(answer, Invalid):
            log.warning("dropped a message on %s: %s", quoted(message.subject), quoted(answer))

    return listener
