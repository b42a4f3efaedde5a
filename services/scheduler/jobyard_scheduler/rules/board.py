"""What a scheduler remembers of one app between turns."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import Struct

from jobyard_scheduler.rules.job import Bucket, Job, Lane, Position
from jobyard_scheduler.rules.line import Line
from jobyard_scheduler.rules.read_ahead import ReadAhead
from jobyard_scheduler.rules.task_state import TaskState
from jobyard_scheduler.rules.timetable import Timetable
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.gates import Start, Starts

# A live server renews its offer every second.
_OFFERS_LAPSE_AFTER = timedelta(seconds=3)
_TIDY_EVERY = timedelta(minutes=1)


class LatestOffer(Struct, array_like=True):
    sequence: int
    open: bool
    at: datetime
    free: int

    def is_open(self, now: datetime) -> bool:
        return self.open and now - self.at < _OFFERS_LAPSE_AFTER


class JournalEntry(Struct, omit_defaults=True):
    """What one turn changed on the board."""

    landed: list[tuple[Bucket, Position]] = []
    leased: list[int] = []
    released: list[int] = []
    served: list[str] = []
    offers: dict[str, LatestOffer] = {}
    tasks: list[int] = []
    starts: list[Start] = []


class Board:
    """The line, the jobs that servers hold, each server's latest offer, recent starts and the tasks' states.

    The tables hold the truth. A board is trusted only while `mark` names the journal's last entry, and it
    is thrown away when a turn fails.
    """

    def __init__(self, *, fair: bool) -> None:
        self.mark: tuple[int, datetime] | None = None
        self.line = Line(fair=fair)
        self.read_ahead = ReadAhead()
        self.leased: dict[int, Job] = {}
        self.by_server: dict[str, dict[int, Job]] = {}
        self.offers: dict[str, LatestOffer] = {}
        self.tasks: dict[int, TaskState] = {}
        self.alarms = Timetable()
        self.tasks_to_review: set[int] = set()
        self.starts = Starts()
        self.queue_rates: dict[str, int | None] = {}
        self.lanes_to_review: dict[str, Lane] = {}
        """For each queue whose rate limit has changed, the lane from which to go on looking."""
        self.left_to_others: tuple[int, datetime] | None = None
        """A large job that a server did not claim because another has the slots, and since when."""
        self._tidied_at: datetime | None = None

    def hold(self, job: Job) -> None:
        assert job.server_id
        self.leased[job.id] = job
        self.by_server.setdefault(job.server_id, {})[job.id] = job

    def release(self, job_id: int) -> None:
        if job := self.leased.pop(job_id, None):
            assert job.server_id
            held = self.by_server[job.server_id]
            del held[job_id]
            if not held:
                del self.by_server[job.server_id]

    def attempt(self, job_id: int, token: int) -> Job | None:
        """The job, unless the token is outdated."""
        job = self.leased.get(job_id)
        return job if job and job.token == token else None

    def replay(self, entries: Iterable[JournalEntry]) -> set[int]:
        """Applies other schedulers' turns. Returns the ids of the leased jobs that must be read again."""
        self.read_ahead.drop()
        unread: set[int] = set()
        for entry in entries:
            for bucket, position in entry.landed:
                self.line.land(bucket, position)
            for tenant in entry.served:
                self.line.serve(tenant)
            for job_id in (*entry.released, *entry.leased):
                self.release(job_id)
            unread.difference_update(entry.released)
            unread.update(entry.leased)
            for start in entry.starts:
                self.starts.add(start)
            self.offers.update(entry.offers)
        return unread

    def forget_old(self, catalog: Catalog, now: datetime) -> None:
        if not self._tidied_at or now - self._tidied_at > _TIDY_EVERY:
            self._tidied_at = now
            self.offers = {
                server: offer for server, offer in self.offers.items() if now - offer.at < _TIDY_EVERY
            }
            self.starts.forget_old(catalog, now)
