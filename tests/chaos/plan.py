"""Which faults a seed has, and which of them come together."""

import random
from dataclasses import dataclass
from math import ceil

from tests.chaos.faults import FAULTS, UPGRADE


@dataclass
class Plan:
    seed: int
    jobs: int
    groups: list[list[str]]
    planted: str | None = None
    waits_for_cron: bool = True
    """Whether to see the cron task run after the last fault, which takes up to a minute."""

    @property
    def faults(self):
        return [kind for group in self.groups for kind in group]

    @property
    def nats_nodes(self):
        return 3 if any("NATS node" in kind for kind in self.faults) else 1

    @classmethod
    def draw(cls, seed, jobs, faults, kinds, at_once):
        """Every kind comes once before any comes again. The upgrade comes only once: first, and alone."""
        rng, deck = random.Random(seed), []
        first = [[UPGRADE]] if faults and UPGRADE in kinds else []
        others = [kind for kind in kinds if kind != UPGRADE]
        while others and len(deck) < faults:
            deck += rng.sample(others, len(others))
        deck = deck[: faults - len(first)]
        # Those that exclude most others are dealt first, so that few groups are needed.
        deck.sort(key=lambda kind: -sum(not _fit(kind, [other]) for other in deck))
        # Each group costs its seconds, however few faults it has.
        return cls(seed, jobs, first + min((_deal(deck, at_once, rng) for _ in range(20)), key=len))


def _deal(deck, at_once, rng):
    groups = [[] for _ in range(ceil(len(deck) / at_once))]
    for kind in deck:
        if fitting := [group for group in groups if len(group) < at_once and _fit(kind, group)]:
            rng.choice(fitting).append(kind)
        else:
            groups.append([kind])
    rng.shuffle(groups)
    return [group for group in groups if group]


def _fit(kind, group):
    return not any(FAULTS[kind].takes & FAULTS[other].takes for other in group)
