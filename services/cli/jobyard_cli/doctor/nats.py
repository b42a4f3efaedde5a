"""Checks each NATS server, the user's rights, and which services are there."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack, suppress

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import NoRespondersError

from jobyard.bus import Bus
from jobyard.errors import Invalid, Unauthorized
from jobyard.messages import subjects
from jobyard.messages.codec import decode
from jobyard.messages.presence import Presence
from jobyard_cli.doctor.findings import Check, Finding, fail, not_yet, ok
from jobyard_cli.doctor.nats_rights import MALFORMED, WRITE_USERS, Role, denied
from jobyard_cli.doctor.stream import check_stream
from jobyard_server.runtime import environment

_SERVICES = ("scheduler", "settings-service", "overview-api")
_OLDEST, _OLDEST_IN_A_CLUSTER = (2, 9), (2, 11)
_CONNECT_SECONDS = 6
# Each replica says once a second that it is there.
_LISTEN_SECONDS = 1.5


async def check_nats(role: Role, *, must_run: bool) -> Check:
    async with AsyncExitStack() as stack:
        buses = [
            await stack.enter_async_context(Bus(url, "jobyard doctor", role.inbox))
            for url in environment.nats_url().split(",")
        ]
        for finding in await asyncio.gather(*map(_server, buses)):
            yield finding
        if not (bus := next((each for each in buses if each.connected), None)):
            return
        if lacks := await denied(bus, role):
            other = "" if role.asks else ", or say whose user it is with --executor, --client or --subscriber"
            yield fail(f"the user may not {', nor '.join(lacks)}", f"{WRITE_USERS}{other}")
            return
        yield ok(f"the user has the rights of {role.name}")
        if role.asks:
            for service, subject in role.asks.items():
                yield await _answers(await bus.client(), service, subject, must_run=must_run)
            return
        for finding in await _replicas(bus, must_run=must_run):
            yield finding
        async for finding in check_stream(bus, must_run=must_run):
            yield finding


async def _server(bus: Bus) -> Finding:
    with suppress(TimeoutError):
        async with asyncio.timeout(_CONNECT_SECONDS):
            while not (bus.connected or bus.trouble):
                await asyncio.sleep(0.02)
    where = f"{bus.address.host}:{bus.address.port}"
    if not bus.connected:
        return _no_way_in(bus, where)
    client = await bus.client()
    version, cluster = client.connected_server_version, client._server_info.get("cluster")
    words = f"connected to {where}, version {version.major}.{version.minor}.{version.patch}"
    words += f", in the cluster {cluster}" if cluster else ""
    if (version.major, version.minor) < (oldest := _OLDEST_IN_A_CLUSTER if cluster else _OLDEST):
        needs = "a cluster" if cluster else "Jobyard"
        return fail(words, "upgrade NATS: {} needs {}.{} or later".format(needs, *oldest))
    return ok(f"{words}, with messages of up to {client.max_payload:,} bytes")


def _no_way_in(bus: Bus, where: str) -> Finding:
    try:
        bus.check_credentials()
    except Unauthorized as error:
        return fail(f"{where}: {error}", "correct the variable, or the server's configuration")
    trouble = str(bus.trouble or "")
    if "max_payload" in trouble or "maximum" in trouble:
        return fail(f"{where}: {trouble}", "raise the limit of the server, or of the user's account")
    if not trouble or "empty response" in trouble:
        return fail(
            f"{where} does not answer",
            "check the address and any firewall; a server with handshake_first needs tls:// in the URL",
        )
    return fail(
        f"{where}: {trouble}", "check that it runs, the address in JOBYARD_NATS_URL, and any firewall"
    )


async def _answers(client: Client, service: str, subject: str, *, must_run: bool) -> Finding:
    try:
        await client.request(subject, MALFORMED, timeout=3)
    except (NoRespondersError, TimeoutError):
        return _missing(service, must_run=must_run)
    return ok(f"the {service} answers")


async def _replicas(bus: Bus, *, must_run: bool) -> list[Finding]:
    heard: dict[str, str] = {}

    async def hear(message: Msg) -> None:
        with suppress(Invalid):
            heard[decode(message.data, Presence).id] = message.subject.rpartition(".")[2]

    async with bus.listening(subjects.replicas("*"), hear):
        # A busy replica gets more time before it counts as missing.
        for _ in range(3 if must_run else 1):
            await asyncio.sleep(_LISTEN_SECONDS)
            if set(heard.values()) >= set(_SERVICES):
                break
    counts = Counter(heard.values())
    return [
        ok(f"the {each} has {counts[each]} replica{'s' if counts[each] > 1 else ''}")
        if counts[each]
        else _missing(each, must_run=must_run)
        for each in _SERVICES
    ]


def _missing(service: str, *, must_run: bool) -> Finding:
    remedy = f"start `jobyard {service}` on this NATS account, or see its log"
    return not_yet(f"no {service} is running", remedy, must_run=must_run)
