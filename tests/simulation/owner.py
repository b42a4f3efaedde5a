"""One scheduler's loop for an app, moved on half a turn at a time."""

from random import Random

from jobyard_scheduler.engine.loading import begin_epoch, load_state
from jobyard_scheduler.engine.pending import Pending
from jobyard_scheduler.engine.steps import decide
from jobyard_scheduler.engine.turn import Superseded
from jobyard_scheduler.engine.writing import commit, seal


class Decided:
    """A turn that has yet to commit. The next turn makes it do so by awaiting it, as late as can be."""

    def __init__(self, owner):
        self._owner, self._outcome = owner, None
        self.fate = "commits"
        """Or `fails`, or `is unheard`: it commits, and its scheduler sees only a broken connection."""

    def __await__(self):
        return self._commit().__await__()

    async def _commit(self):
        if self._outcome is None:
            world, self._outcome = self._owner.world, False
            try:
                if self.fate != "fails":
                    await commit(world.connection, self.turn, self.writes)
                    await world.note_commit(self)
                    self._outcome = self.fate == "commits"
            except Superseded:
                self._owner.pending.put_back(self.turn.work)
            if self._outcome:
                world.send_from(self.turn)
        return self._outcome


class Owner:
    def __init__(self, world, app, name):
        self.world, self.app, self.name = world, app, name
        self.pending, self.state, self.decided = Pending(), None, None

    async def decide(self):
        """While the last turn, if any, is still being committed."""
        world, earlier, decided = self.world, self.decided, Decided(self)
        if not (self.state or await self._load()):
            return
        work = self.pending.take()
        try:
            decided.turn = await decide(world.connection, self.state, work, earlier and earlier.committing)
            decided.writes, decided.committing = await seal(decided.turn, decided)
        except Superseded:
            if earlier:
                await earlier
            self.pending.put_back(work)
            self.state = self.decided = None
            return
        self.pending.put_back(decided.turn.deferred)
        self.decided = decided
        world.note_decision(decided)

    async def commit(self):
        decided, self.decided = self.decided, None
        if decided and not await decided:
            self.state = None

    async def take_turn(self):
        """Returns whether it needs another."""
        await self.decide()
        is_unfinished = self.decided and self.decided.turn.is_unfinished
        await self.commit()
        return bool(is_unfinished or self.has_work)

    @property
    def has_work(self):
        return bool(self.pending or self.decided or not self.state)

    async def _load(self):
        connection, app = self.world.connection, self.app
        if epoch := await begin_epoch(connection, app, self.name):
            self.state = await load_state(connection, app, epoch)
            self.state.random = Random(epoch)
        return self.state
