"""Takes one app's turns, and sends what each has to say once it has committed."""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta

from jobyard.bus import Bus
from jobyard.errors import Refused, Unavailable
from jobyard.loops import is_being_cancelled, wait_for
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.replies import Reply
from jobyard.messages.settings import SYSTEM
from jobyard_scheduler.dispatch.assignments import assignments
from jobyard_scheduler.engine import loading
from jobyard_scheduler.engine.faults import set_aside_what_fails
from jobyard_scheduler.engine.loading import begin_epoch, load_state
from jobyard_scheduler.engine.metrics import TurnMetrics
from jobyard_scheduler.engine.pending import Pending
from jobyard_scheduler.engine.state import AppState
from jobyard_scheduler.engine.steps import decide
from jobyard_scheduler.engine.turn import Committing, Superseded, Turn
from jobyard_scheduler.engine.writing import commit, seal
from jobyard_server.catalog.tenant_lanes import apply_pending_changes, has_pending_change
from jobyard_server.database.pool import Database, Lock

# Long enough that one bad request, or one broken connection, does not count.
_STUCK_SECONDS = 3
# Whatever needs a turn wakes the loop. This is only in case such a message was lost.
_LONGEST_REST_SECONDS = 30.0
_MOVING = Unavailable("the app is moving to another scheduler")


class AppLoop:
    """What arrives during a turn forms the next one, so batches grow with the load.

    The next turn is decided while the last one commits. Nothing is sent before its own commit, and if one
    fails, the next is given up too.
    """

    def __init__(
        self,
        app: str,
        scheduler_id: str,
        database: Database,
        bus: Bus,
        lease: timedelta,
        on_commit: Callable[[Turn], None],
    ) -> None:
        self.app, self._id, self._database, self._bus = app, scheduler_id, database, bus
        self._lease, self._on_commit = lease, on_commit
        self.pending = Pending()
        self.wake = asyncio.Event()
        """Set this after adding to what is pending, or to make the loop look at the tables."""
        self.state: AppState | None = None
        self._committing: Committing | None = None
        self._turns: set[asyncio.Task[None]] = set()
        self._failures: list[tuple[Pending, Exception]] = []
        self._failing_since: float | None = None
        self._rest = 0.0
        self.is_stopping = False
        self._metrics = TurnMetrics()

    @property
    def is_stuck(self) -> bool:
        """Its turns have done nothing but fail for a while."""
        return self._failing_since is not None and time.monotonic() - self._failing_since > _STUCK_SECONDS

    def stop(self) -> None:
        """`run` returns once the turns that it has begun are over."""
        self.is_stopping = True
        self.wake.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as turns:
            while not (self.is_stopping or is_being_cancelled()):
                self.wake.clear()
                is_decided = asyncio.Event()
                self._turns.add(turn := turns.create_task(self._try_turn(self.pending.take(), is_decided)))
                turn.add_done_callback(self._turns.discard)
                await is_decided.wait()
                if not (self.pending or self._failures or self.is_stopping):
                    await wait_for(self.wake, self._rest)
                if self._failures:
                    await self._recover()
        for work in (*(work for work, _ in self._failures), self.pending):
            await self._refuse(work, _MOVING)
        await self._drop_state()

    async def _try_turn(self, work: Pending, is_decided: asyncio.Event) -> None:
        try:
            await self._take_turn(work, is_decided.set)
        except Exception as error:
            self._failures.append((work, error))
            self.wake.set()
        finally:
            is_decided.set()

    async def _take_turn(self, work: Pending, on_decided: Callable[[], None] = lambda: None) -> None:
        began, done = time.monotonic(), asyncio.get_running_loop().create_future()
        earlier = self._committing
        if self._failures:
            raise Superseded
        state = self.state = self.state or await self._load()
        if any(map(has_pending_change, state.catalog.queues.values())):
            await self._apply_per_tenant(earlier)
        try:
            async with self._database.by_index() as connection:
                turn = await decide(connection, state, work, earlier)
                writes, self._committing = await seal(turn, done)
                self.pending.put_back(turn.deferred)
                self._rest = 0 if turn.is_unfinished else _seconds_until_needed(turn)
                on_decided()
                await commit(connection, turn, writes)
            await self._send(turn)
            done.set_result(True)
        finally:
            if not done.done():
                done.set_result(False)
        if self._committing and self._committing.done is done:
            self._committing = None
        self._failing_since = None
        self._metrics.count(turn, time.monotonic() - began)
        self._on_commit(turn)

    async def _load(self) -> AppState:
        async with self._database.locked(Lock.APP, self.app, is_urgent=True) as connection:
            if not (epoch := await begin_epoch(connection, self.app, self._id)):
                self.stop()
                raise _MOVING
        async with self._database.by_index() as connection:
            return await load_state(connection, self.app, epoch)

    async def _apply_per_tenant(self, earlier: Committing | None) -> None:
        """Puts a pending change in force in each queue that has become empty."""
        if earlier:
            await asyncio.shield(earlier.done)
        async with self._database.locked(Lock.APP, self.app) as connection:
            [(_, _, version)] = await loading.sql.stamp.rows(connection, app=self.app)
            await apply_pending_changes(connection, self.app, version + 1)

    async def _recover(self) -> None:
        """Senders are told to try again after an outage. What breaks a turn fails alone."""
        if self._turns:
            await asyncio.wait(self._turns)
        failures, self._failures = self._failures, []
        self._failing_since = self._failing_since or time.monotonic()
        await self._drop_state()
        for work, error in reversed(failures):
            if isinstance(error, Superseded):
                self.pending.put_back(work)
            elif isinstance(error, Unavailable):
                await self._refuse(work, error)
            else:
                await set_aside_what_fails(self.app, work, error, self._take_alone, self._refuse)
        if not all(isinstance(error, Superseded) for _, error in failures) or self.is_stuck:
            await asyncio.sleep(0.1)

    async def _take_alone(self, work: Pending) -> None:
        try:
            await self._take_turn(work)
        except Exception:
            await self._drop_state()
            raise

    async def _drop_state(self) -> None:
        """Servers whose offers were open offer again when they hear of that."""
        offers = list(self.state.open_offers.values()) if self.state else []
        self.state = self._committing = None
        await self._refuse(Pending(offers), _MOVING)

    async def _refuse(self, work: Pending, refusal: Refused) -> None:
        for request in work.requests:
            await self._bus.publish(request.reply_to, encode(Reply.of(refusal)))

    async def _send(self, turn: Turn) -> None:
        bus = self._bus
        for server_id, assignment in assignments(turn, self._lease):
            # NATS answers on the reply subject if the server is not there to take its leases.
            bounce = subjects.undelivered(self._id, self.app, server_id, assignment.sequence)
            await bus.publish(
                subjects.server(self.app, server_id),
                encode(assignment),
                bounce if assignment.leases or assignment.ahead else "",
            )
        for subject, answer in turn.answers:
            await bus.publish(subject, encode(Reply.of(answer)))
        if turn.ended:
            await bus.publish(subjects.ended(self.app), encode(turn.ended))


def _seconds_until_needed(turn: Turn) -> float:
    state = turn.state
    if turn.ended and any(map(has_pending_change, turn.catalog.queues.values())):
        return 0
    # The app `system` has no server until its jobs are due.
    due = state.ready.next_due() if state.open_offers or turn.app == SYSTEM else None
    times = filter(None, (due, state.alarms.first()))
    return min([_LONGEST_REST_SECONDS, *((at - turn.now).total_seconds() for at in times)])
