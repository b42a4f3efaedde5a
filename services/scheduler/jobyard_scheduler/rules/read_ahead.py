"""Jobs that have been read from the fronts of buckets, and that later turns may claim without reading."""

from collections import deque

from jobyard_scheduler.rules.job import Bucket, Job, Position

_MOST_EXTRA_JOBS = 200
_MOST_BUCKETS = 50


class ReadAhead:
    """Nothing is reserved by it. It is dropped whenever the line may have changed under it."""

    def __init__(self) -> None:
        self.jobs: dict[Bucket, deque[Job]] = {}
        self.extra = 0
        """How many more jobs to read than are wanted. It grows for as long as nothing is dropped."""

    def note_read(self, wanted: int) -> None:
        self.extra = min(self.extra + wanted, _MOST_EXTRA_JOBS)

    def note_landing(self, bucket: Bucket, position: Position) -> None:
        if (jobs := self.jobs.get(bucket)) and position <= jobs[-1].position:
            del self.jobs[bucket]
            self.extra = 0

    def tidy(self) -> None:
        self.jobs = {bucket: jobs for bucket, jobs in self.jobs.items() if jobs}
        if len(self.jobs) > _MOST_BUCKETS:
            self.drop()

    def drop(self) -> None:
        self.jobs.clear()
        self.extra = 0
