"""The simulation's network, on which a message has been dealt with by the time that it is sent."""

import re
from contextlib import asynccontextmanager
from functools import cache
from itertools import count
from types import SimpleNamespace

from jobyard import limits
from jobyard.messages.codec import decode
from jobyard.messages.replies import Reply


@cache
def pattern_of(subject):
    return re.compile(re.escape(subject).replace(r"\*", "[^.]+").replace(">", ".+"))


def within_limit(data):
    assert len(data) <= limits.MIB - limits.KIB, "NATS would refuse a message of this size"
    return data


class Wire:
    """Takes the place of a `Bus`. It awaits `after_message` once the listeners have had a message."""

    connected, connections = True, 1

    def __init__(self, after_message):
        self._after_message, self._listeners, self._numbers = after_message, [], count(1)
        self.replies = {}
        """By the subject that they were sent to."""

    async def listen(self, subject, listener, queue=""):
        self._listeners.append((pattern_of(subject), listener))

    @asynccontextmanager
    async def listening(self, subject, listener):
        await self.listen(subject, listener)
        try:
            yield
        finally:
            self._listeners.remove((pattern_of(subject), listener))

    async def publish(self, subject, data=b"", reply=""):
        message = SimpleNamespace(subject=subject, data=within_limit(data), reply=reply)
        if subject.startswith("_INBOX."):
            self.replies[subject] = data
            return
        for pattern, listener in list(self._listeners):
            if pattern.fullmatch(subject):
                await listener(message)
        await self._after_message(subject)

    async def request(self, subject, data, answer, patience=None, first_wait=None):
        await self.publish(subject, data, reply := f"_INBOX.{next(self._numbers)}")
        assert reply in self.replies, f"nobody has answered on {subject}"
        return decode(self.replies.pop(reply), Reply[answer]).unwrap()

    async def client(self): ...
    async def close(self): ...
