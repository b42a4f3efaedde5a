"""An app's due jobs, counted apart only as far as their gates differ."""

from collections import Counter
from collections.abc import Collection, Set
from dataclasses import dataclass, field
from datetime import datetime

from jobyard_overview.waiting.buckets import MOST_BUCKETS, Buckets, Heads, KindKey, Size
from jobyard_overview.waiting.census import Census, Kind
from jobyard_overview.waiting.facts import bucket_of, facts_of, read_inbox
from jobyard_server.ordering.rotation import BucketKey
from jobyard_server.situation import Situation

_MOST_APART = 2 * MOST_BUCKETS


@dataclass
class DueJobs:
    sizes: list[Size] = field(default_factory=list)
    """One whose key has no tenant may stand for the buckets of many."""
    uncounted: Counter[KindKey] = field(default_factory=Counter)
    """The jobs of each kind that are in none of those."""
    with_more: set[KindKey] = field(default_factory=set)
    """The kinds that may have buckets that are not among them."""
    has_more_in_inbox: bool = False


async def read_due_jobs(
    buckets: Buckets,
    situation: Situation,
    census: Census,
    tenants: Collection[str] | None,
    *,
    is_rough: bool = False,
) -> DueJobs:
    """Those that the census has counted as due, and those in the inbox. With `tenants`, only theirs.

    A rough reading takes fewer buckets apart, and does not look for the oldest job.
    """
    found = DueJobs()
    if tenants is None:
        await _add_all(found, buckets, situation, census, is_rough)
    else:
        await _add_apart(found, buckets, await buckets.of_tenants(census.due, tenants, situation.now))
    inbox = await read_inbox(buckets.connection, [census.app], _MOST_APART)
    found.has_more_in_inbox = len(inbox) == _MOST_APART
    found.sizes += (
        Size(bucket_of(job), job["system"], 1, max(job["due_at"], job["created_at"]), False)
        for job in inbox
        if job["due_at"] <= situation.now and (tenants is None or job["tenant"] in tenants)
    )
    await situation.read_starts(buckets.connection, (facts_of(census.app, each.key) for each in found.sizes))
    return found


async def _add_all(
    found: DueJobs, buckets: Buckets, situation: Situation, census: Census, is_rough: bool
) -> None:
    types, own_gates = situation.catalogs[buckets.app].types, situation.gated()
    due = census.due
    alike = {
        kind: jobs
        for kind, jobs in due.items()
        if kind.type not in own_gates["gated_types"]
        and not (kind.type in types and types[kind.type].settings.limits)
        and len(due) * len(own_gates["gated_tenants"]) <= _MOST_APART
        and not (census.has_more_due and own_gates["gated_tenants"])
    }
    # Tenants with gates of their own are taken out of their kind's count, if both numbers are exact.
    special = await buckets.of_tenants(alike, own_gates["gated_tenants"], situation.now)
    sizes = await buckets.sizes(special.positions, only_due=True)
    too_many = special.with_more | {each.key[:5] for each in sizes if each.has_more}
    alike = {kind: jobs for kind, jobs in alike.items() if kind[:5] not in too_many}
    for size in (each for each in sizes if each.key[:5] not in too_many):
        found.sizes.append(size)
        if (kind := Kind(*size.key[:5], size.system)) in alike:
            alike[kind] -= size.jobs
    alike_jobs = {kind: due[kind] for kind in alike}
    since = {} if is_rough else await _oldest(buckets, alike_jobs, special.positions.keys())
    found.sizes += (
        Size(BucketKey(*kind[:5], "", ""), kind.system, jobs, since.get(kind[:5]), False)
        for kind, jobs in alike.items()
        if jobs > 0
    )

    apart = {kind: jobs for kind, jobs in due.items() if kind not in alike_jobs}
    for kind, jobs in apart.items():
        found.uncounted[kind[:5]] += jobs
    for size in await _add_apart(
        found, buckets, await buckets.due(apart, _MOST_APART // (3 if is_rough else 1))
    ):
        found.uncounted[size.key[:5]] -= size.jobs


async def _oldest(
    buckets: Buckets, due: dict[Kind, int], left_out: Set[BucketKey]
) -> dict[KindKey, datetime]:
    """When the oldest job of each kind became due."""
    heads, firsts = (await buckets.due(due)).positions, dict[KindKey, BucketKey]()
    for key in sorted(heads.keys() - left_out, key=heads.__getitem__):
        firsts.setdefault(key[:5], key)
    oldest = await buckets.first_jobs({key: heads[key] for key in firsts.values()}, 1)
    return {bucket_of(job)[:5]: max(job["due_at"], job["created_at"]) for jobs in oldest for job in jobs}


async def _add_apart(found: DueJobs, buckets: Buckets, heads: Heads) -> list[Size]:
    sizes = await buckets.sizes(heads.positions, only_due=True)
    found.sizes += sizes
    found.with_more |= heads.with_more
    return sizes
