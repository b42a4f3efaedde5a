"""Every kind of fault. Each goes through the stages that `Scene` names."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM
from typing import NamedTuple

from nats.js.api import DiscardPolicy

from jobyard_server.schema.migrate import migrate_when_reachable
from tests.chaos.installation import LEASE_SECONDS, SERVICES
from tests.chaos.mix import draw_rush, job
from tests.chaos.record import read_lines
from tests.support.waiting import until

UPGRADE = "upgrade from 0.1.0"

_PAST_THE_LEASE = (LEASE_SECONDS + 0.5, LEASE_SECONDS + 2)
_SHARED = [service for service in SERVICES if service != "executor"]
_TRIES_TO_AIM = 8


class Fault(NamedTuple):
    strike: Callable
    takes: set[str]
    """What it needs to itself within its group."""
    target_seconds: float = 5
    subscriber_is_away: bool = False


# Services


async def end_service(service, signum, scene):
    """Its twin must carry the work alone, before a new process takes its place."""
    victim = scene.rng.choice(scene.installation.of(service))
    await scene.cue()
    victim.process.signal(signum)
    await scene.hold(0, 0)
    await _exit(victim.process, signum)
    await scene.recovery(victim)
    scene.installation.launch(victim)


async def _exit(process, signum):
    code = await process.exit_code()
    assert code == (0 if signum == SIGTERM else -signum), f"exited with {code}:\n{process.output[-2000:]}"


async def freeze_service(service, scene):
    await scene.cue()
    with _frozen(scene.rng.choice(scene.installation.of(service))):
        await scene.hold(*_PAST_THE_LEASE)
    await scene.recovery()


async def end_executor(signum, scene, whole_machine=False):
    async with scene.witness() as witness:
        victim = witness.victim
        if signum == SIGTERM:
            await scene.cue()
            scene.record.shut_down.add(victim.name)
        else:
            await scene.lead()
            await _stop_with_jobs_ahead(victim, scene)
            scene.record.killed.add(victim.name)
        (victim.process.signal_all if whole_machine else victim.process.signal)(signum)
        await scene.recovery(victim, including={"the lost server's job": witness.begun})
    await _exit(victim.process, signum)
    scene.installation.launch(victim)


async def _stop_with_jobs_ahead(victim, scene):
    """Floods the slots, and stops the victim to look whether it holds a job that it has not begun."""
    diary = scene.installation.diary(victim)
    ahead = diary.with_suffix(".ahead")
    for _ in range(_TRIES_TO_AIM):
        seen = len(read_lines(ahead))
        await scene.clients.send("nats", draw_rush(scene.rng))
        give_up = time.monotonic() + 1
        while time.monotonic() < give_up:
            if len(lines := read_lines(ahead)) > seen:
                victim.process.signal(SIGSTOP)
                seen = len(lines)
                if f" {lines[-1][-1]}\n".encode() not in diary.read_bytes():
                    return
                victim.process.signal(SIGCONT)
            await asyncio.sleep(0.01)


async def stall_executor(stalled, scene):
    """It comes back with the outcome of a job that is by then running on the other."""
    async with scene.witness() as witness:
        victim = witness.victim
        await scene.cue()
        with stalled(victim):
            await scene.recovery(victim, including={"the lost server's job": witness.begun})
            witness.release(victim.name)
        # Twice, because its first offer may go out before the witness has ended.
        for _ in range(2):
            await scene.installation.begins_job_after(
                victim, await scene.clients.accepted("sql", job("probe"))
            )


@contextmanager
def _frozen(replica):
    replica.process.signal_all(SIGSTOP)
    yield
    replica.process.signal_all(SIGCONT)


async def upgrade(scene):
    """In the manual's order. Jobyard must work once one replica of each shared service is new."""
    installation = scene.installation

    async def replace(*replicas):
        old = [replica.process for replica in replicas]
        for replica in replicas:
            installation.launch(replica)
        for replica, process in zip(replicas, old, strict=True):
            await replica.process.ready()
            process.signal(SIGTERM)
        return old

    await scene.cue()
    await scene.hold(0.5, 1)
    await scene.clients.send("nats", [each | {"delay": "2s"} for each in draw_rush(scene.rng)[:100]])
    await migrate_when_reachable(installation.postgres.primary.url)
    scene.record.migrated_at, installation.release = time.time(), None
    first, second = zip(*map(installation.of, _SHARED), strict=True)
    old = await replace(*first)
    await scene.recovery(*second)
    executors = installation.of("executor")
    scene.record.shut_down |= {executor.name for executor in executors}
    old += await replace(*second, executors[0])
    # An old service still answers while it shuts down, and would refuse what is new.
    for process in old:
        await _exit(process, SIGTERM)
    installation.runs_new_types.set()
    installation.kill_subscriber("stays")
    installation.start_subscribers()
    for process in await replace(executors[1]):
        await _exit(process, SIGTERM)
    # NATS has to keep its data until the stream's events are copied, which the subscribers wait for.
    heard = {name: len(ids) for name, ids in installation.heard().items()}
    await until(lambda: all(len(ids) > heard[name] for name, ids in installation.heard().items()), 90)


# PostgreSQL


async def crash_postgres(scene):
    await scene.cue()
    await scene.installation.postgres.crash()
    await scene.hold(0, LEASE_SECONDS + 1)
    await scene.installation.postgres.start()
    await scene.recovery()


async def fail_over(scene):
    postgres = scene.installation.postgres
    await postgres.add_standby()
    await scene.cue()
    await postgres.crash()
    await scene.hold(0, 0.5)
    await postgres.promote_standby()
    await scene.recovery()


async def break_commits(scene):
    """A commit waits for a lock while the next turn is decided. Then it is undone, or its answer is lost."""
    installation = scene.installation

    def send():
        """More than the slots take, so that the next turn hands out jobs that this one fails to store."""
        sending.create_task(scene.clients.send("nats", [job("plain")] * 150))

    async def break_one(is_undone, meanwhile):
        async with installation.postgres.holding_up_a_commit(send) as undo:
            await meanwhile(0.1, 0.3)
            if is_undone:
                await undo()
            else:
                installation.postgres_link.cut()
                await scene.pause(0, 0.3)

    await scene.lead()
    before = installation.overlaps_of_failed_commits()
    async with asyncio.TaskGroup() as sending:
        for tries in range(_TRIES_TO_AIM):
            if tries >= 2 and installation.overlaps_of_failed_commits() > before:
                break
            await break_one(tries % 2, scene.pause)
            await scene.clients.ending(await scene.clients.accepted("nats", job("probe")))
        await break_one(scene.rng.random() < 0.5, scene.hold)
        await scene.recovery()


# NATS


async def kill_nats_node(scene):
    nats = scene.installation.nats
    leader = await nats.leader()
    await scene.cue()
    await nats.kill(scene.rng.choice([leader, leader, *nats.nodes]))
    await scene.hold(0, 0)
    await _recovery_after_elections(scene)
    await nats.start()
    await nats.whole()


async def freeze_nats_followers(scene):
    """The leader takes events that it cannot store, and the relay sends them again."""
    nats = scene.installation.nats
    leader = await nats.leader()
    followers = [node.pid for name, node in nats.nodes.items() if name != leader]
    await scene.cue()
    for pid in followers:
        os.kill(pid, SIGSTOP)
    try:
        await scene.hold(4, 8)
    finally:
        for pid in followers:
            os.kill(pid, SIGCONT)
    await _recovery_after_elections(scene)


async def crash_nats(scene):
    nats = scene.installation.nats
    await scene.cue()
    await nats.kill()
    await scene.hold(0, LEASE_SECONDS + 1)
    await nats.start()
    await _recovery_after_elections(scene)


async def wipe_nats(scene):
    """The stream is read once nothing can reach it, so even here no event may be missing from the record."""
    nats = scene.installation.nats
    await nats.read()
    await scene.cue()
    with ExitStack() as cut_off:
        for link in scene.installation.nats_links:
            cut_off.enter_context(link.refusing())
        await nats.read()
        await nats.kill()
    nats.wipe()
    await scene.hold(0, 0)
    await nats.start()
    await _recovery_after_elections(scene)


async def _recovery_after_elections(scene):
    await scene.installation.nats.serving()
    await scene.recovery()


async def fill_stream(scene):
    """It takes a few events more, and refuses the rest."""
    nats = scene.installation.nats
    # If more than the room arrives before the limit does, NATS drops the oldest events to fit it.
    await nats.read()
    await scene.cue()
    stream = await nats.whole()
    room = scene.rng.randrange(100_000)
    await nats.configure(stream.config.evolve(max_bytes=stream.state.bytes + room, discard=DiscardPolicy.NEW))
    await scene.hold(1, 3)
    await nats.configure(stream.config)
    await scene.recovery()


# Connections

_LINKS = {
    "PostgreSQL": lambda installation: [installation.postgres_link],
    "NATS": lambda installation: installation.nats_links,
    "the API": lambda installation: [installation.api_link],
}


async def cut(to, scene):
    """Several times, to catch a commit or an answer on its way."""
    await scene.cue()
    for _ in range(4):
        for link in _LINKS[to](scene.installation):
            link.cut()
        await scene.hold(0.1, 0.4)
    await scene.recovery()


async def silence(to, scene):
    await scene.cue()
    with ExitStack() as silent:
        for link in _LINKS[to](scene.installation):
            silent.enter_context(link.silence())
        await scene.hold(*_PAST_THE_LEASE)
    await scene.recovery()


def _lost_server(strike, *takes):
    return Fault(strike, {"executor", *takes}, LEASE_SECONDS + 5)


FAULTS = {
    "kill executor": _lost_server(partial(end_executor, SIGKILL), "the lead"),
    "kill executor's machine": _lost_server(partial(end_executor, SIGKILL, whole_machine=True), "the lead"),
    "freeze executor": _lost_server(partial(stall_executor, _frozen)),
    "cut off executor": _lost_server(
        partial(stall_executor, lambda replica: replica.nats_link.silence()), "links to NATS"
    ),
    "terminate executor": Fault(partial(end_executor, SIGTERM), {"executor"}),
    **{f"kill {name}": Fault(partial(end_service, name, SIGKILL), {name}) for name in _SHARED},
    **{f"freeze {name}": Fault(partial(freeze_service, name), {name}) for name in _SHARED},
    **{f"terminate {name}": Fault(partial(end_service, name, SIGTERM), {name}) for name in _SHARED},
    "crash PostgreSQL": Fault(crash_postgres, {"PostgreSQL"}),
    "fail over PostgreSQL": Fault(fail_over, {"PostgreSQL"}),
    "break commits": Fault(break_commits, {"PostgreSQL", "the lead"}),
    "kill a NATS node": Fault(kill_nats_node, {"NATS"}),
    "freeze two NATS nodes": Fault(freeze_nats_followers, {"NATS"}),
    "crash NATS": Fault(crash_nats, {"NATS"}),
    "wipe NATS": Fault(wipe_nats, {"NATS"}, subscriber_is_away=True),
    "fill the stream": Fault(fill_stream, {"NATS"}, subscriber_is_away=True),
    **{f"cut links to {to}": Fault(partial(cut, to), {f"links to {to}"}) for to in _LINKS},
    **{f"silence links to {to}": Fault(partial(silence, to), {f"links to {to}"}) for to in _LINKS},
    UPGRADE: Fault(upgrade, set(SERVICES), subscriber_is_away=True),
}
