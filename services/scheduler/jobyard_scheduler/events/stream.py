"""Makes the JetStream stream, which holds a copy of the latest events."""

import json
from typing import Any

from nats.aio.client import Client
from nats.errors import Error as NatsError
from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy, StorageType, StreamConfig
from nats.js.errors import APIError, NotFoundError

from jobyard import limits
from jobyard.messages.events import STREAM

_KEPT_SECONDS = 7 * 24 * 3600
KEPT_BYTES = 1024 * limits.MIB


async def ensure_stream(jetstream: JetStreamContext, replicas: int | None) -> None:
    """A stream that exists keeps whatever limits an operator gave it."""
    config = StreamConfig(
        name=STREAM,
        subjects=["jobyard.events.>"],
        storage=StorageType.FILE,
        discard=DiscardPolicy.OLD,
        max_age=_KEPT_SECONDS,
        max_bytes=KEPT_BYTES,
        num_replicas=replicas,
    )
    try:
        await jetstream.stream_info(STREAM)
    except NotFoundError:
        await jetstream.add_stream(config)


async def set_replicas(client: Client, replicas: int) -> None:
    """An update resets what it leaves out, and nats-py leaves out the fields that it does not know."""

    async def ask(verb: str, body: bytes) -> dict[str, Any]:
        answer = json.loads((await client.request(f"$JS.API.STREAM.{verb}.{STREAM}", body, timeout=5)).data)
        if "error" in answer:
            raise APIError.from_error(answer["error"])
        return dict(answer)

    info = await ask("INFO", b"")
    # A lone server of version 2.9 would accept the number, and keep one copy.
    if replicas > 1 and not info.get("cluster", {}).get("name"):
        raise NatsError("this NATS server is not in a cluster")
    if info["config"]["num_replicas"] != replicas:
        await ask("UPDATE", json.dumps(info["config"] | {"num_replicas": replicas}).encode())
