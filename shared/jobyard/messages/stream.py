"""The JetStream stream that holds the events."""

from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy, StorageType, StreamConfig
from nats.js.errors import NotFoundError

from jobyard import limits
from jobyard.messages.events import STREAM

KEPT_SECONDS = 7 * 24 * 3600
KEPT_BYTES = 1024 * limits.MIB


async def ensure_stream(jetstream: JetStreamContext) -> None:
    config = StreamConfig(
        name=STREAM,
        subjects=["jobyard.events.>"],
        storage=StorageType.FILE,
        discard=DiscardPolicy.OLD,
        max_age=KEPT_SECONDS,
        max_bytes=KEPT_BYTES,
    )
    await add_if_missing(jetstream, config)


async def add_if_missing(jetstream: JetStreamContext, config: StreamConfig) -> None:
    """A stream that exists keeps whatever limits an operator gave it."""
    assert config.name
    try:
        await jetstream.stream_info(config.name)
    except NotFoundError:
        await jetstream.add_stream(config)
