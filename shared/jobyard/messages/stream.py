"""The JetStream stream that holds the events."""

from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy, StorageType, StreamConfig
from nats.js.errors import NotFoundError

from jobyard import limits
from jobyard.messages.events import STREAM

KEPT_SECONDS = 7 * 24 * 3600
KEPT_BYTES = 1024 * limits.MIB


async def ensure_stream(jetstream: JetStreamContext) -> None:
    """Makes the stream if it is missing. One that exists keeps whatever limits an operator gave it."""
    try:
        await jetstream.stream_info(STREAM)
    except NotFoundError:
        await jetstream.add_stream(
            StreamConfig(
                name=STREAM,
                subjects=["jobyard.events.>"],
                storage=StorageType.FILE,
                discard=DiscardPolicy.OLD,
                max_age=KEPT_SECONDS,
                max_bytes=KEPT_BYTES,
            )
        )
