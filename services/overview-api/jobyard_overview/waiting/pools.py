"""An app's servers, taken together where they run the same jobs."""

from dataclasses import dataclass, field

from asyncpg import Record

from jobyard.messages.leases import MOST_SLOTS
from jobyard.messages.settings import SYSTEM
from jobyard_server.ordering.rotation import Group
from jobyard_server.situation import Situation


@dataclass(eq=False)
class Pool:
    situation: Situation
    server: Record | None
    """One of them. With None it takes every job, as the schedulers do with the built-in ones."""
    slots: int = 0
    server_ids: set[str] = field(default_factory=set)

    def takes(self, group: Group) -> bool:
        if not (server := self.server):
            return True
        job = {"app": server["app"], **group._asdict()}
        return group.type not in server["enough_of"] and self.situation.takes(server, job)

    def slots_for(self, slots: int) -> int:
        """Below zero, a job takes one for each CPU, up to that many."""
        if slots >= 0 or not self.server:
            return abs(slots)
        return min(max(int(self.server["cpus"]), 1), int(self.server["slots"]), -slots)


def pools_of(situation: Situation, app: str) -> list[Pool]:
    if app == SYSTEM:
        return [Pool(situation, None, MOST_SLOTS)]
    pools: dict[object, Pool] = {}
    for server in situation.servers:
        if (server["app"], server["state"]) == (app, "active"):
            types = None if server["types"] is None else tuple(server["types"])
            alike = server["release"], types, server["slots"], tuple(server["enough_of"])
            pool = pools.setdefault(alike, Pool(situation, server))
            pool.slots += server["slots"]
            pool.server_ids.add(server["id"])
    return list(pools.values())
