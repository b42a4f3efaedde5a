"""The tests' puppet, in the simulation."""

from datetime import timedelta

from jobyard.messages.codec import decode, encode
from jobyard.messages.leases import Assignment
from tests.simulation.wire import within_limit
from tests.support.puppet import Puppet


class SimulatedPuppet(Puppet):
    is_gone = is_silent = False

    def __init__(self, world, app, **server):
        super().__init__(world.bus, app, **server)
        self._world = world

    def receive(self, assignment):
        super().receive(decode(within_limit(encode(assignment)), Assignment))

    async def _next_assignment(self):
        assert not self.assignments.empty(), "its offer has no answer"
        return self.assignments.get_nowait()

    async def _later_answer(self):
        """An offer that one turn leaves open may be served by the next."""
        return [] if self.assignments.empty() else await self.answer()

    async def take(self):
        """If no job can start yet, the clock goes on to each time at which the scheduler would wake."""
        give_up = self._world.now + timedelta(seconds=30)
        while not (leases := await self.offer(1) or await self._later_answer()):
            wakes_at = self._world.wakes_at[self._app]
            assert wakes_at < give_up, "no job can start within 30 s"
            await self.offer(0)
            await self._world.pass_time(max(wakes_at - self._world.now, timedelta()))
        return leases[0]
