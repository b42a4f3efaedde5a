"""Reading a flow's calls and signals, and sending it a signal."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from jobyard.errors import Invalid
from jobyard.messages import subjects
from jobyard.messages.api import Job, Page, Paging
from jobyard.messages.codec import convert
from jobyard.messages.commands import Signal
from jobyard.messages.fields import SignalName
from jobyard.messages.jobs import Accepted
from jobyard.messages.steps import KeptSignal, SignalBody, Step
from jobyard_overview.access import ANYONE, WRITERS
from jobyard_overview.arguments import check_signal_value
from jobyard_overview.calls import Call, Routes
from jobyard_overview.routes.jobs import cursor_number, get_job, id_of, reading_jobs
from jobyard_server import receipts
from jobyard_server.reading import flow_views
from jobyard_server.reading.flow_views import FlowReader

routes = Routes()


@routes.add("GET", "/jobs/{id}/steps", ANYONE)
async def list_steps(call: Call, query: Paging) -> Page[Step]:
    """A flow's durable calls, oldest first. A page of large values may be short."""
    async with reading_flow(call) as reader:
        return await page_of_steps(reader, query)


@routes.add("GET", "/jobs/{id}/signals", ANYONE)
async def list_signals(call: Call, query: Paging) -> Page[KeptSignal]:
    """Those that the job has yet to take or has set aside, oldest first. Its steps have the others."""
    async with reading_flow(call) as reader:
        return await reader.signals(cursor_number(query, 18), query.limit)


@routes.add("POST", "/jobs/{id}/signals/{name}", WRITERS)
async def send_signal(call: Call, body: SignalBody) -> Job:
    """It is kept until the handler takes it with `wait_for`.

    If the flow already waits for this name, a value that does not fit is refused. With an Idempotency-Key,
    a repeat makes no second signal.
    """
    try:
        name = convert(call.request.match_info["name"], SignalName)
    except Invalid as error:
        raise Invalid(f"name: {error}") from None
    async with reading_flow(call) as reader:
        job, connection, origin = reader.job, reader.jobs.connection, call.caller.origin
        signal = Signal(origin=origin, key=call.request_key, job_id=job.id, name=name, value=body.value)
        schema = await flow_views.sql.awaited_schema.value(connection, job_id=job.id, name=name)
        # The flow may have taken the first copy, and now wait for another kind of value.
        is_repeat = await receipts.accepted(connection, job.app, [(origin.caller, signal.key)])
    if schema and not (job.finished_at or is_repeat):
        check_signal_value(signal.value, schema)
    await call.ask(subjects.scheduler(job.app, "command"), signal, Accepted)
    return await get_job(call)


@asynccontextmanager
async def reading_flow(call: Call) -> AsyncIterator[FlowReader]:
    async with reading_jobs(call) as reader:
        [job] = await reader.summaries([await id_of(reader, call.path("id"))])
        yield FlowReader(reader, job)


async def page_of_steps(reader: FlowReader, query: Paging) -> Page[Step]:
    first, calls = cursor_number(query, 9), reader.job.flow.calls if reader.job.flow else 0
    steps = await reader.steps(range(first, min(first + query.limit, calls)))
    following = steps[-1].position + 1 if steps else calls
    return Page(steps, str(following) if following < calls else None)
