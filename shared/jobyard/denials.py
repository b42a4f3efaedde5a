"""What NATS has denied a connection's user. NATS reports it separately, and the request just times out."""

import asyncio
import re
from contextlib import suppress

from jobyard.errors import Forbidden

_VIOLATION = re.compile(r'permissions violation for (publish|subscription) to "([^"]*)"', re.IGNORECASE)


class Denials:
    def __init__(self) -> None:
        self.asking: dict[asyncio.Timeout, str | Forbidden] = {}
        """The deadline of each request under way, with its subject or, once it is denied, the reason."""
        self.subscriptions: dict[str, Forbidden] = {}
        self.latest: Forbidden | None = None

    def forget(self) -> None:
        """For a new connection, whose user may have been given more."""
        self.subscriptions, self.latest = {}, None

    def note(self, error: Exception, inbox: str) -> Forbidden | None:
        """If the error is a denial, ends the requests that it affects, and returns it as `Forbidden`."""
        if not (violation := _VIOLATION.search(str(error))):
            return None
        # nats-py gives the server's words in lower case.
        verb, subject = "publish" if violation[1].lower() == "publish" else "subscribe", violation[2].lower()
        self.latest = Forbidden(
            f"NATS does not let this user {verb} to {subject}:"
            " use the NATS user that is meant for this app and purpose, or add to its permissions"
        )
        if verb == "subscribe":
            self.subscriptions[subject] = self.latest
        for deadline, asked in self.asking.items():
            if isinstance(asked, str) and (asked.lower() == subject or self.of_inbox(inbox)):
                self.asking[deadline] = self.latest
                # It refuses once it has passed, or its request is between two tries.
                with suppress(RuntimeError):
                    deadline.reschedule(0)
        return self.latest

    def of_inbox(self, inbox: str) -> Forbidden | None:
        """Why no answer can be heard, if none can."""
        denied = (why for subject, why in self.subscriptions.items() if subject.startswith(inbox.lower()))
        return next(denied, None)
