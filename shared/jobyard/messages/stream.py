"""The JetStream streams: one holds the events, and one how far each subscriber has come."""

import json
import os
from typing import Any

from msgspec import Struct
from nats.aio.client import Client
from nats.errors import Error as NatsError
from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy, StorageType, StreamConfig
from nats.js.errors import APIError, NotFoundError

from jobyard import limits
from jobyard.errors import Invalid
from jobyard.messages import subjects
from jobyard.messages.events import STREAM

BOOKMARKS = "JOBYARD_BOOKMARKS"

KEPT_SECONDS = 7 * 24 * 3600
KEPT_BYTES = 1024 * limits.MIB


class Position(Struct):
    """A subscriber's bookmark: a sequence in the events' stream, and when that stream was made."""

    position: int
    stream_created: str


class ConsumerRequest(Struct):
    """JetStream's own request for a consumer."""

    config: dict[str, Any]


def wanted_replicas() -> int | None:
    """None leaves it to whoever runs NATS."""
    text = os.environ.get("JOBYARD_STREAM_REPLICAS", "").strip()
    if text not in ("", *"12345"):
        raise Invalid("JOBYARD_STREAM_REPLICAS is malformed: give a number from 1 to 5")
    return int(text) if text else None


async def ensure_stream(jetstream: JetStreamContext, replicas: int | None = None) -> None:
    config = StreamConfig(
        name=STREAM,
        subjects=["jobyard.events.>"],
        storage=StorageType.FILE,
        discard=DiscardPolicy.OLD,
        max_age=KEPT_SECONDS,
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
