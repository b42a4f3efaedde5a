"""How many jobs each tenant has waiting. Only an app that has a quota counts them."""

from collections import Counter
from dataclasses import dataclass, field

from jobyard_scheduler.jobs.job import Job


@dataclass
class WaitingCounts:
    """It counts the jobs with ids up to `counted_to`, which rises as the jobs from before are read."""

    jobs: Counter[str] = field(default_factory=Counter)
    counted_to: int = 0
    unwritten: set[str] = field(default_factory=set)
    """The tenants whose counts the turn has changed, and empty text if it has changed `counted_to`."""

    def note_change(self, before: Job | None, after: Job) -> None:
        change = (after.state == "waiting") - (before is not None and before.state == "waiting")
        if change and after.tenant and after.id <= self.counted_to:
            self.add(after.tenant, change)

    def add(self, tenant: str, jobs: int) -> None:
        self.unwritten.add(tenant)
        if count := self.jobs.pop(tenant, 0) + jobs:
            self.jobs[tenant] = count
