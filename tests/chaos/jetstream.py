"""One NATS server or a cluster, and a way to it that no fault of the proxies touches."""

import asyncio
import json
import shutil
from contextlib import suppress

from nats.js.api import AckPolicy, ConsumerConfig
from nats.js.errors import NotFoundError

from jobyard.bus import LINK_ERRORS, Bus
from jobyard.messages.events import STREAM
from tests.support.nats_servers import cluster_of
from tests.support.waiting import until


class JetStream:
    def __init__(self, folder, size):
        self.nodes = cluster_of(size, folder)
        self._bus = None

    async def start(self):
        """Starts the nodes that are down."""
        await asyncio.gather(*(asyncio.to_thread(node.start) for node in self.nodes.values()))
        self._bus = self._bus or Bus(",".join(node.url for node in self.nodes.values()), "chaos")

    async def kill(self, *names):
        await asyncio.gather(*(asyncio.to_thread(self.nodes[name].kill) for name in names or self.nodes))

    def wipe(self):
        for node in self.nodes.values():
            shutil.rmtree(node.directory / "data")

    async def close(self):
        if self._bus:
            await self._bus.close()
        await self.kill()

    async def api(self, timeout=1):
        return (await self._bus.client()).jetstream(timeout=timeout)

    async def serving(self):
        """Returns once NATS has held its own elections, which are no part of Jobyard's time to recover."""

        async def has_leader():
            with suppress(*LINK_ERRORS):
                try:
                    info = await (await self.api(0.3)).stream_info(STREAM)
                except NotFoundError:
                    return True
                return len(self.nodes) == 1 or info.cluster.leader

        await until(has_leader, 90)

    async def whole(self):
        """The stream's description, once every node has all of it."""

        async def described():
            with suppress(*LINK_ERRORS):
                info = await (await self.api()).stream_info(STREAM)
                followers = (info.cluster and info.cluster.replicas) or ()
                return 1 + sum(bool(each.current) for each in followers) == len(self.nodes) and info

        return await until(described, 90)

    async def configure(self, config):
        await (await self.api(20)).update_stream(config)

    async def latest(self, subject):
        with suppress(*LINK_ERRORS):
            return json.loads((await (await self.api()).get_last_msg(STREAM, subject)).data)

    async def read(self):
        """Every message of the stream, in its order."""
        last, messages, sequence = (await self.whole()).state.last_seq, [], 0
        config = ConsumerConfig(ack_policy=AckPolicy.NONE, inactive_threshold=60)
        reader = await (await self.api(30)).pull_subscribe("jobyard.events.>", stream=STREAM, config=config)
        while sequence < last:
            batch = await reader.fetch(min(last - sequence, 2_000), timeout=30)
            messages += [message.data for message in batch]
            sequence = batch[-1].metadata.sequence.stream
        await reader.unsubscribe()
        return messages
