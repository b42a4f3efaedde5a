"""Makes the JetStream streams: one holds the events, and one how far each subscriber has come."""

import json
from typing import Any

from nats.aio.client import Client
from nats.errors import Error as NatsError
from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy, StorageType, StreamConfig
from nats.js.errors import APIError, NotFoundError

from jobyard import limits
from jobyard.messages import subjects
from jobyard.messages.events import STREAM
from jobyard.messages.stream import BOOKMARKS

_KEPT_SECONDS = 7 * 24 * 3600
KEPT_BYTES = 1024 * limits.MIB


async def ensure_stream(jetstream: JetStreamContext, replicas: int | None = None) -> None:
    config = StreamConfig(
        name=STREAM,
        subjects=["jobyard.events.>"],
        storage=StorageType.FILE,
        discard=DiscardPolicy.OLD,
        max_age=_KEPT_SECONDS,
        max_bytes=KEPT_BYTES,
        num_replicas=replicas,
    )
    await _add_if_missing(jetstream, config)


async def ensure_bookmarks(jetstream: JetStreamContext, replicas: int | None = None) -> None:
    config = StreamConfig(
        name=BOOKMARKS,
        subjects=[subjects.bookmark("*")],
        storage=StorageType.FILE,
        max_msgs_per_subject=1,
        num_replicas=replicas,
    )
    await _add_if_missing(jetstream, config)


async def set_replicas(client: Client, stream: str, replicas: int) -> None:
    """An update resets what it leaves out, and nats-py leaves out the fields that it does not know."""

    async def ask(verb: str, body: bytes) -> dict[str, Any]:
        answer = json.loads((await client.request(f"$JS.API.STREAM.{verb}.{stream}", body, timeout=5)).data)
        if "error" in answer:
            raise APIError.from_error(answer["error"])
        return dict(answer)

    info = await ask("INFO", b"")
    # A lone server of version 2.9 would accept the number, and keep one copy.
    if replicas > 1 and not info.get("cluster", {}).get("name"):
        raise NatsError("this NATS server is not in a cluster")
    if info["config"]["num_replicas"] != replicas:
        await ask("UPDATE", json.dumps(info["config"] | {"num_replicas": replicas}).encode())


async def _add_if_missing(jetstream: JetStreamContext, config: StreamConfig) -> None:
    """A stream that exists keeps whatever limits an operator gave it."""
    assert config.name
    try:
        await jetstream.stream_info(config.name)
    except NotFoundError:
        await jetstream.add_stream(config)
