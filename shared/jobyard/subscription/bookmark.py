"""How far along the stream a name has come, kept apart from its consumer.

NATS moves a consumer past whatever it drops, unacknowledged events too, so afterwards the consumer
looks as if it had read them. Only a position of our own shows that something was missed.
"""

from dataclasses import dataclass

from nats.js import JetStreamContext
from nats.js.errors import NotFoundError

from jobyard.bus import Bus
from jobyard.errors import Invalid
from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.stream import BOOKMARKS, Position


@dataclass(frozen=True)
class Expired:
    """Events were dropped before a subscriber reached them."""

    subscriber: str
    count: int | None
    """How many, whether or not they matched its filter. `None` after a wipe, when nobody can tell."""

    def __str__(self) -> str:
        if self.count is None:
            cause = "the stream was deleted, or NATS lost its data"
        else:
            cause = (
                f"the stream dropped {self.count:,} that it had not reached, by age, by size or in a purge"
            )
        return (
            f'subscriber "{self.subscriber}" may have missed events: {cause}. '
            "It goes on from the oldest kept event; read the jobs from the API to fill the gap"
        )


class Bookmark:
    """The stream sequence up to which every event was handled, filtered out or reported as expired."""

    def __init__(self, bus: Bus, name: str) -> None:
        self._bus = bus
        self._subject = subjects.bookmark(name)
        self.position = 0
        """As last read or moved here. Other subscribers of the name may have moved it since."""
        self.stream_created = ""
        """Tells the stream that `position` counts in from one made again after a wipe."""

    async def read(self, jetstream: JetStreamContext) -> bool:
        """Loads the stored bookmark, and says whether there was one."""
        try:
            message = await jetstream.get_last_msg(BOOKMARKS, self._subject)
            stored = decode(message.data or b"", Position)
        except (NotFoundError, Invalid):
            return False
        self.position, self.stream_created = stored.position, stored.stream_created
        return True

    async def move(self, position: int) -> None:
        """Does not wait for NATS: a lost move is mended by the next, and at worst warns needlessly."""
        self.position = position
        await self._bus.publish(self._subject, encode(Position(position, self.stream_created)))

    async def store(self, jetstream: JetStreamContext, position: int) -> None:
        """Moves, and waits until a later `read` is sure to see it."""
        await jetstream.publish(self._subject, encode(Position(position, self.stream_created)))
        self.position = position
