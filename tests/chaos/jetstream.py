"""One NATS server or a cluster, and a way to it that no fault of the proxies touches."""

import asyncio
import json
import shutil
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy
from nats.js.errors import NotFoundError

from jobyard.bus import LINK_ERRORS, Bus
from jobyard.messages.events import STREAM
from tests.support.nats_servers import cluster_of
from tests.support.waiting import until


class JetStream:
    def __init__(self, folder, size):
        self.nodes = cluster_of(size, folder)
        self._bus, self._stored = None, set()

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
        async def updated():
            with suppress(*LINK_ERRORS):
                return await (await self.api(2)).update_stream(config)

        await until(updated, 90)

    async def latest(self, subject):
        with suppress(*LINK_ERRORS):
            # NATS 2.9.10 crashes if it is asked for a message of a stream that it is still making.
            if (await (api := await self.api()).stream_info(STREAM)).state.messages:
                return json.loads((await api.get_last_msg(STREAM, subject)).data)
        return None

    async def read(self):
        """Adds what any node has stored since the last call to `messages`.

        Every node is read, and before each is killed, because a replica of NATS 2.9.10 can come back from a
        kill with a gap that it never fills. Jobyard answers for what it gives to NATS, and not for that.
        """
        await self.whole()
        latest = max((stored_at for stored_at, _ in self._stored), default=0)
        since, unread = datetime.fromtimestamp(latest / 1e9, UTC) - timedelta(seconds=1), set(self.nodes)

        async def all_are_read():
            with suppress(*LINK_ERRORS):
                unread.discard(await self._read_one_of(unread, since))
            return not unread

        await until(all_are_read, 120)

    async def _read_one_of(self, nodes, since):
        """NATS chooses the node for a consumer. This returns its name, and reads it if it is one of these."""
        config = ConsumerConfig(
            deliver_policy=DeliverPolicy.BY_START_TIME,
            opt_start_time=since,
            ack_policy=AckPolicy.NONE,
            inactive_threshold=10,
        )
        # With no filter: behind a wildcard, NATS 2.9.10 can count too few pending from the stream's middle.
        reader = await (await self.api(3)).pull_subscribe("", stream=STREAM, config=config)
        info = await reader.consumer_info()
        node = info.cluster.leader if len(self.nodes) > 1 else next(iter(self.nodes))
        left = info.num_pending if node in nodes else 0
        while left > 0:
            for message in await reader.fetch(min(left, 2_000), timeout=10):
                *_, stored_at, _ = message.reply.split(".")
                self._stored.add((int(stored_at), message.data))
                left -= 1
        await reader.unsubscribe()
        return node

    @property
    def messages(self):
        """In the stream's order: its leader gives each the time of its storing."""
        return [data for _, data in sorted(self._stored)]
