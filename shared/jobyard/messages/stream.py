"""What subscribers send about their place in the events' stream."""

from typing import Any

from msgspec import Struct

BOOKMARKS = "JOBYARD_BOOKMARKS"


class Position(Struct):
    """A subscriber's bookmark: a sequence in the events' stream, and when that stream was made."""

    position: int
    stream_created: str


class ConsumerRequest(Struct):
    """JetStream's own request for a consumer."""

    config: dict[str, Any]
