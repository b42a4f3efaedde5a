"""Makes consumers for the subscribers whose NATS account sends its requests for one here.

Permissions see only a request's subject, which names the consumer and its filter. In the body, a subscriber
could have JetStream push to any subject, such as the one from which another subscriber pulls.
"""

from contextlib import suppress

from nats.aio.msg import Msg

from jobyard.bus import LINK_ERRORS, Bus, Listener
from jobyard.errors import Invalid
from jobyard.messages.codec import decode, encode
from jobyard.messages.events import STREAM, ConsumerRequest

# Named one by one: NATS reads a field in any letter case, and a later version may have more of them.
_PASSED_ON = (
    "description",
    "deliver_policy",
    "opt_start_seq",
    "opt_start_time",
    "ack_policy",
    "ack_wait",
    "max_deliver",
    "backoff",
    "filter_subject",
    "replay_policy",
    "max_waiting",
    "max_ack_pending",
    "max_batch",
    "max_bytes",
    "max_expires",
    "headers_only",
    "inactive_threshold",
)


def answering_consumer_requests(bus: Bus) -> Listener:
    async def answer(message: Msg) -> None:
        # NATS gives this reply subject to what comes from another account.
        if message.reply.startswith("_R_."):
            with suppress(*LINK_ERRORS):
                await bus.publish(message.reply, await _make(bus, message))

    return answer


async def _make(bus: Bus, message: Msg) -> bytes:
    """JetStream's answer. It refuses a filter in the body that is not the one in the subject."""
    name, wanted = message.subject.split(".", 3)[2:]
    try:
        asked = decode(message.data, ConsumerRequest).config
        if asked.get("deliver_subject"):
            raise Invalid("a subscriber must pull: leave out deliver_subject")
    except Invalid as error:
        return encode({"error": {"code": 400, "description": str(error)}})
    config = {field: asked[field] for field in _PASSED_ON if field in asked}
    request = encode({"stream_name": STREAM, "config": config | {"name": name, "durable_name": name}})
    client = await bus.client()
    return (
        await client.request(f"$JS.API.CONSUMER.CREATE.{STREAM}.{name}.{wanted}", request, timeout=2)
    ).data
