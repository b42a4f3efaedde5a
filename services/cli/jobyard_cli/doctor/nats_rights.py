"""Finds out what a NATS user may do by trying it, since NATS 2.9 does not tell.

Each message is one that whoever gets it refuses as malformed, so nothing changes.
"""

from typing import NamedTuple

from jobyard.bus import Bus
from jobyard.errors import Forbidden
from jobyard.messages import subjects
from jobyard.messages.events import STREAM

MALFORMED = b"jobyard doctor"
WRITE_USERS = "give NATS the users that this version's `jobyard nats-users` writes"

_NOBODY = "jobyard-doctor"


class Role(NamedTuple):
    name: str
    inbox: str
    publishes: list[str]
    hears: list[str]
    asks: dict[str, str]
    """A subject for each service that it depends on. The services themselves ask none."""


def services() -> Role:
    own = [f"jobyard.{_NOBODY}", f"_INBOX.{_NOBODY}", f"_R_.{_NOBODY}"]
    stream = [f"$JS.API.STREAM.{verb}.{STREAM}" for verb in ("INFO", "CREATE", "UPDATE")]
    return Role("the services", "_INBOX", own + stream, [own[0], subjects.replicas("*")], {})


def client(app: str) -> Role:
    count = subjects.client(app, "count")
    publishes = [subjects.client(app, "enqueue"), subjects.client(app, "command"), count]
    return Role(
        f"a client of {app}", subjects.inbox(app), publishes, [subjects.ended(app)], {"scheduler": count}
    )


def executor(app: str) -> Role:
    base, declare = client(app), subjects.settings(app, "declare")
    works = [declare, subjects.settings(app, "register"), subjects.scheduler(app, "offer")]
    return Role(
        f"an executor of {app}",
        base.inbox,
        [*works, subjects.heartbeats(app), *base.publishes],
        [subjects.server(app, _NOBODY), *base.hears],
        base.asks | {"settings-service": declare},
    )


def subscriber(name: str, app: str | None) -> Role:
    fetch = subjects.subscriber(name, app)
    return Role(f"the subscriber {name}", "_INBOX", [fetch], [], {"overview-api": fetch})


async def denied(bus: Bus, role: Role) -> list[str]:
    """What the role needs, and the user may not do."""
    lacks = [each for each in (*role.hears, f"{role.inbox}.{_NOBODY}.*") if not await _may_hear(bus, each)]
    return [f"subscribe to {each}" for each in lacks] + [
        f"publish to {each}" for each in role.publishes if not await may_publish(bus, each, role.inbox)
    ]


async def may_publish(bus: Bus, subject: str, inbox: str) -> bool:
    # With a reply subject, a service answers its refusal and does not log it.
    await bus.publish(subject, MALFORMED, f"{inbox}.{_NOBODY}")
    return await _was_allowed(bus, f"publish to {subject}")


async def _may_hear(bus: Bus, subject: str) -> bool:
    subscription = await (await bus.client()).subscribe(subject)
    await subscription.unsubscribe()
    return await _was_allowed(bus, f"subscribe to {subject}")


async def _was_allowed(bus: Bus, action: str) -> bool:
    connection = await bus.client()
    # nats-py sends the first ping ahead of what it has buffered.
    await connection.flush()
    await connection.flush()
    try:
        bus.check_permissions()
    except Forbidden as denial:
        return f"{action.lower()}:" not in str(denial)
    return True
