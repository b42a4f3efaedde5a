"""One NATS server or a cluster, and a way to it that no fault of the proxies touches."""

import asyncio
import json
import re
import shutil
import subprocess
from contextlib import suppress

from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy
from nats.js.errors import NotFoundError

from jobyard.bus import LINK_ERRORS, Bus
from jobyard.messages.events import STREAM
from jobyard_cli.dev.programs import find_nats
from tests.support.nats_servers import cluster_of
from tests.support.waiting import until

OLDEST_FOR_A_CLUSTER = (2, 11)


def installed_version():
    said = subprocess.check_output([find_nats(), "--version"], text=True)
    return tuple(map(int, re.search(r"(\d+)\.(\d+)", said).groups()))


class JetStream:
    def __init__(self, folder, size):
        self.nodes = cluster_of(size, folder)
        self._bus, self._started, self._last_read = None, set(), 0
        self.messages = []

    async def start(self):
        """Starts the nodes that are down."""
        await asyncio.gather(*(asyncio.to_thread(node.start) for node in self.nodes.values()))
        self._started = set(self.nodes)
        self._bus = self._bus or Bus(",".join(node.url for node in self.nodes.values()), "chaos")

    async def kill(self, *names):
        self._started -= {*(names or self.nodes)}
        await asyncio.gather(*(asyncio.to_thread(self.nodes[name].kill) for name in names or self.nodes))

    def wipe(self):
        self._last_read = 0
        for node in self.nodes.values():
            shutil.rmtree(node.directory / "data")

    async def close(self):
        if self._bus:
            await self._bus.close()
        await self.kill()

    async def api(self, timeout=1):
        return (await self._bus.client()).jetstream(timeout=timeout)

    async def _ask_until(self, what, ask, seconds=90):
        """Through NATS's own errors. If it gives up, it says what the last answer was."""
        last = None

        async def answer():
            nonlocal last
            for name, node in self.nodes.items():
                if name in self._started and not node.running:
                    raise RuntimeError(f"the NATS node {name} has ended by itself: see {node.log}")
            try:
                return await ask()
            except LINK_ERRORS as error:
                last = error

        try:
            return await until(answer, seconds)
        except AssertionError:
            raise TimeoutError(f"NATS did not {what} in {seconds} s. Its last error: {last!r}") from last

    async def serving(self):
        """Returns once NATS has held its own elections, which are no part of Jobyard's time to recover."""

        async def has_leader():
            try:
                info = await (await self.api(0.3)).stream_info(STREAM)
            except NotFoundError:
                return True
            return len(self.nodes) == 1 or (info.cluster and info.cluster.leader in self._started)

        await self._ask_until("elect a leader", has_leader)

    async def whole(self):
        """The stream's description, once it has a leader and every node has all of it."""

        async def described():
            info = await (await self.api()).stream_info(STREAM)
            if len(self.nodes) == 1 or not info.cluster:
                return len(self.nodes) == 1 and info
            current = {each.name for each in info.cluster.replicas or () if each.current}
            return {info.cluster.leader, *current} == self.nodes.keys() and info

        return await self._ask_until("have the stream on every node", described)

    async def leader(self):
        return (await self.whole()).cluster.leader

    async def configure(self, config):
        async def updated():
            return await (await self.api(2)).update_stream(config)

        await self._ask_until("change the stream", updated)

    async def latest(self, subject):
        with suppress(*LINK_ERRORS):
            # NATS 2.9.10 crashes if it is asked for a message of a stream that it is still making.
            if (await (api := await self.api()).stream_info(STREAM)).state.messages:
                return json.loads((await api.get_last_msg(STREAM, subject)).data)
        return None

    async def read(self):
        """Adds to `messages` all that the stream has stored since the last call."""
        last = (await self.whole()).state.last_seq
        await self._ask_until(f"give its messages up to {last}", lambda: self._read_up_to(last))

    async def _read_up_to(self, last):
        """Returns whether it got there. After a message that was lost on its way, the next try goes on."""
        config = ConsumerConfig(
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=self._last_read + 1,
            ack_policy=AckPolicy.NONE,
            inactive_threshold=10,
            mem_storage=True,
        )
        reader = await (await self.api()).pull_subscribe("", stream=STREAM, config=config)
        count = 0
        try:
            while self._last_read < last:
                for message in await reader.fetch(min(last - self._last_read, 2_000), timeout=5):
                    *_, in_stream, in_reader, _, _ = message.reply.split(".")
                    if int(in_reader) != (count := count + 1):
                        return False
                    self._last_read = int(in_stream)
                    self.messages.append(message.data)
        finally:
            await reader.unsubscribe()
        return True
