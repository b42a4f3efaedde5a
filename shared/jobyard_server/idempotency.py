"""An idempotency key holds only for the types and tenants of the jobs that it was sent with."""

import hashlib
from collections.abc import Sequence

from jobyard.messages.jobs import NewJob


def scoped_key(key: str, jobs: Sequence[NewJob]) -> str:
    """The key under which the receipt is stored. For one job, `jobyard.scoped_key` in SQL gives the same."""
    scopes = "".join([f"{job.type} {len(job.tenant or '')} {job.tenant or ''}" for job in jobs])
    return hashlib.sha256((scopes + key).encode()).hexdigest()[:32]
