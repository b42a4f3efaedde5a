"""Every kind of fault. Each strikes, mends what it broke, and returns the seconds to working again."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM
from typing import NamedTuple

from nats.js.api import DiscardPolicy

from tests.chaos.installation import LEASE_SECONDS, SERVICES

_PAST_THE_LEASE = (LEASE_SECONDS + 0.5, LEASE_SECONDS + 2)


class Fault(NamedTuple):
    strike: Callable
    timed_from: str = "its return"
    target_seconds: float = 5
    harms_the_stream: bool = False
    """One subscriber is then always away."""


# Services


async def end_service(service, signum, scene):
    """Its twin must carry the work alone, before a new process takes its place."""
    victim = scene.rng.choice(scene.installation.of(service))
    victim.process.signal(signum)
    code = await victim.process.exit_code()
    assert code == (0 if signum == SIGTERM else -signum), f"{victim.name} exited with {code}"
    seconds = await scene.seconds_to_work(without=victim)
    scene.installation.launch(victim)
    return seconds


async def freeze_service(service, scene):
    with _frozen(scene.rng.choice(scene.installation.of(service))):
        await scene.pause(*_PAST_THE_LEASE)
    return await scene.seconds_to_work()


async def end_executor(signum, scene, whole_machine=False):
    async with scene.witness() as witness:
        victim, struck = witness.victim, time.time()
        if signum == SIGTERM:
            scene.record.shut_down.add(victim.name)
        (victim.process.signal_all if whole_machine else victim.process.signal)(signum)
        await witness.begun()
        seconds = await scene.seconds_to_work(struck, without=victim)
    await victim.process.exit_code()
    scene.installation.launch(victim)
    return seconds


async def stall_executor(stalled, scene):
    """It comes back with the outcome of a job that is by then running on the other."""
    async with scene.witness() as witness:
        victim, struck = witness.victim, time.time()
        with stalled(victim):
            await witness.begun()
            witness.release(victim.name)
            seconds = await scene.seconds_to_work(struck, without=victim)
        # Twice, because what it writes first may be the work that it had before.
        await scene.seconds_to_work()
        await scene.seconds_to_work()
    return seconds


@contextmanager
def _frozen(replica):
    replica.process.signal_all(SIGSTOP)
    yield
    replica.process.signal_all(SIGCONT)


# PostgreSQL


async def crash_postgres(scene):
    await scene.installation.postgres.crash()
    await scene.pause(0, LEASE_SECONDS + 1)
    await scene.installation.postgres.start()
    return await scene.seconds_to_work()


async def fail_over(scene):
    postgres = scene.installation.postgres
    await postgres.add_standby()
    await scene.pause(0.3, 1)
    await postgres.crash()
    await postgres.promote_standby()
    return await scene.seconds_to_work()


# NATS


async def kill_nats_node(scene):
    nats = scene.installation.nats
    await nats.read()
    leader = (await nats.whole()).cluster.leader
    await nats.kill(scene.rng.choice([leader, leader, *nats.nodes]))
    await nats.serving()
    seconds = await scene.seconds_to_work()
    await nats.start()
    await nats.whole()
    return seconds


async def freeze_nats_followers(scene):
    """The leader takes events that it cannot store, and the relay sends them again."""
    nats = scene.installation.nats
    await nats.read()
    leader = (await nats.whole()).cluster.leader
    followers = [node.pid for name, node in nats.nodes.items() if name != leader]
    for pid in followers:
        os.kill(pid, SIGSTOP)
    try:
        await scene.pause(4, 12)
    finally:
        for pid in followers:
            os.kill(pid, SIGCONT)
    await nats.serving()
    seconds = await scene.seconds_to_work()
    await nats.whole()
    return seconds


async def crash_nats(scene):
    await scene.installation.nats.read()
    await scene.installation.nats.kill()
    await scene.pause(0, LEASE_SECONDS + 1)
    return await _restart_nats(scene)


async def wipe_nats(scene):
    """The stream is read once nothing can reach it, so even here no event may be missing from the record."""
    nats = scene.installation.nats
    with ExitStack() as cut_off:
        for link in scene.installation.nats_links:
            cut_off.enter_context(link.refusing())
        await nats.read()
        await nats.kill()
    nats.wipe()
    return await _restart_nats(scene)


async def _restart_nats(scene):
    nats = scene.installation.nats
    await nats.start()
    await nats.serving()
    seconds = await scene.seconds_to_work()
    await nats.whole()
    return seconds


async def fill_stream(scene):
    """It takes a few events more, and refuses the rest."""
    nats = scene.installation.nats
    # If more than the room arrives before the limit does, NATS drops the oldest events to fit it.
    await nats.read()
    stream = await nats.whole()
    room = scene.rng.randrange(100_000)
    await nats.configure(stream.config.evolve(max_bytes=stream.state.bytes + room, discard=DiscardPolicy.NEW))
    await scene.pause(1, 3)
    await nats.configure(stream.config)
    return await scene.seconds_to_work()


# Connections

_LINKS = {
    "PostgreSQL": lambda installation: [installation.postgres_link],
    "NATS": lambda installation: installation.nats_links,
    "the API": lambda installation: [installation.api_link],
}


async def cut(to, scene):
    """Several times, to catch a commit or an answer on its way."""
    for _ in range(4):
        await scene.pause(0.1, 0.4)
        for link in _LINKS[to](scene.installation):
            link.cut()
    return await scene.seconds_to_work()


async def silence(to, scene):
    with ExitStack() as silent:
        for link in _LINKS[to](scene.installation):
            silent.enter_context(link.silence())
        await scene.pause(*_PAST_THE_LEASE)
    return await scene.seconds_to_work()


def _lost_server(strike):
    return Fault(strike, "the fault", LEASE_SECONDS + 5)


_SHARED = [service for service in SERVICES if service != "executor"]

FAULTS = {
    "kill executor": _lost_server(partial(end_executor, SIGKILL)),
    "kill executor's machine": _lost_server(partial(end_executor, SIGKILL, whole_machine=True)),
    "freeze executor": _lost_server(partial(stall_executor, _frozen)),
    "cut off executor": _lost_server(partial(stall_executor, lambda replica: replica.nats_link.silence())),
    "terminate executor": Fault(partial(end_executor, SIGTERM), "the fault"),
    **{f"kill {name}": Fault(partial(end_service, name, SIGKILL), "its exit") for name in _SHARED},
    **{f"freeze {name}": Fault(partial(freeze_service, name)) for name in _SHARED},
    **{f"terminate {name}": Fault(partial(end_service, name, SIGTERM), "its exit") for name in _SHARED},
    "crash PostgreSQL": Fault(crash_postgres),
    "fail over PostgreSQL": Fault(fail_over, "the promotion"),
    "kill a NATS node": Fault(kill_nats_node, "NATS's election"),
    "freeze two NATS nodes": Fault(freeze_nats_followers, "NATS's election"),
    "crash NATS": Fault(crash_nats),
    "wipe NATS": Fault(wipe_nats, harms_the_stream=True),
    "fill the stream": Fault(fill_stream, harms_the_stream=True),
    **{f"cut links to {to}": Fault(partial(cut, to)) for to in _LINKS},
    **{f"silence links to {to}": Fault(partial(silence, to)) for to in _LINKS},
}
