"""Makes the JetStream stream, which holds a copy of the latest events."""

import json
import logging
import re
from typing import Any

from nats.aio.client import Client
from nats.errors import Error as NatsError
from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy, StorageType, StreamConfig
from nats.js.errors import APIError, NotFoundError

from jobyard import limits
from jobyard.messages.events import STREAM

log = logging.getLogger(__name__)

SUBJECTS = "jobyard.events.>"
_KEPT_SECONDS = 7 * 24 * 3600
# A little below the usual limits, because a stream that is as large as its account stops taking messages
# before it drops old ones.
KEPT_BYTES = 1000 * limits.MIB
SMALLER_BYTES = [each * limits.MIB for each in (440, 220, 110, 55, 27)]
# The account's storage, the server's, and the account's limit for one stream.
_NO_ROOM = re.compile("insufficient storage|resource limits exceeded|max bytes exceeds", re.IGNORECASE)


async def ensure_stream(jetstream: JetStreamContext, replicas: int | None) -> None:
    """A stream that exists keeps whatever limits an operator gave it."""
    config = StreamConfig(
        name=STREAM,
        subjects=[SUBJECTS],
        storage=StorageType.FILE,
        discard=DiscardPolicy.OLD,
        max_age=_KEPT_SECONDS,
        num_replicas=replicas,
    )
    try:
        await jetstream.stream_info(STREAM)
    except NotFoundError:
        await _add_the_largest_that_fits(jetstream, config)


async def _add_the_largest_that_fits(jetstream: JetStreamContext, config: StreamConfig) -> None:
    for size in (KEPT_BYTES, *SMALLER_BYTES):
        try:
            await jetstream.add_stream(config.evolve(max_bytes=size))
            break
        except APIError as error:
            if size == SMALLER_BYTES[-1] or not _NO_ROOM.search(error.description or ""):
                raise
    if size < KEPT_BYTES:
        log.warning("NATS has no room for a stream of 1 GiB, so it keeps %d MiB", size // limits.MIB)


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
