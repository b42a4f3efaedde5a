"""Plays a flow's handler as the executors' protocol says, one durable call at a time."""

from msgspec import Raw
from msgspec.structs import replace

from jobyard.durations import Duration
from jobyard.messages.codec import encode
from jobyard.messages.flows import Call, ReadCalls, ReadChildren, ReadSignal
from jobyard_scheduler.flows.reads import read

_PAGE = 2


class Ends(Exception):
    """With the kind of the attempt's outcome."""


class Handler:
    """A program lists calls, each as its kind and a detail: seconds, or jobs. It may end with "fail"."""

    def __init__(self, world, lease, program):
        self._world, self.lease, self._program = world, lease, program
        self.calls = self._run()
        """Gives each call to store, and is sent its answer."""

    async def _read(self, kind, **fields):
        return await read(self._world.connection, self._world.app, kind(job_id=self.lease.job_id, **fields))

    async def _run(self):
        lease = self.lease
        page = await self._read(ReadCalls) if lease.flow else None
        stored = page.calls if page else []
        for position, (kind, detail) in enumerate(self._program):
            earlier = stored[position] if position < len(stored) else None
            if earlier and not earlier.open:
                await self._replay(earlier, detail)
                continue
            call = Call(position, kind, f"call-{position}")
            if kind == "fail":
                raise Ends("fail")
            if kind == "step":
                self._world.note_step(lease, position)
                yield replace(call, value=Raw(encode(lease.token)))
            elif kind == "sleep":
                yield replace(call, delay=Duration(seconds=detail))
                raise Ends("wait")
            elif kind == "wait_for":
                while (
                    found := await self._read(ReadSignal, signals=["go"], until=earlier and earlier.until)
                ).signal:
                    taking = replace(call, signals=["go"], signal_id=found.signal.id)
                    if int(bytes(found.signal.value)) > 0:
                        yield replace(taking, value=found.signal.value)
                        break
                    yield replace(taking, error="it does not fit")
                else:
                    if not found.timed_out:
                        yield replace(call, signals=["go"], delay=detail and Duration(seconds=detail))
                        raise Ends("wait")
                    yield replace(call, signals=["go"], error_type="TimeoutError")
            else:
                name = f"{lease.job_id}/{page.restarts if page else 0}/{position}"
                jobs = [
                    Raw(encode({"app": self._world.app, "description": f"{name}/{number}", **job}))
                    for number, job in enumerate(detail)
                ]
                for first in range(0, len(jobs) or 1, _PAGE):
                    more = first + _PAGE < len(jobs)
                    answer = yield replace(call, jobs=jobs[first : first + _PAGE], first=first, more=more)
                    if answer.deadlock:
                        yield replace(call, error_type="Deadlock", error=answer.error)
                        break
                else:
                    if jobs and kind != "undo":
                        raise Ends("wait")
        raise Ends("completed")

    async def _replay(self, call, detail):
        if call.error_type or not self._world.is_current(self.lease):
            return
        if call.kind == "run_all":
            children = (await self._read(ReadChildren, position=call.position)).children
            assert len(children) == len(detail) == sum(call.counts.values()), "it has woken too early"
        if call.kind == "run" and call.child.state != "completed":
            raise Ends("fail")
