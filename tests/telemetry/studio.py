"""An app whose handlers make spans. Run as a program, it is a web shop with a tracer provider of its own."""

import asyncio
import json
import logging
import os
import sys
import time
from contextlib import asynccontextmanager

from opentelemetry import trace

import jobyard
from jobyard import App, Context

tracer = trace.get_tracer("studio")


def set_own_provider():
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource({"service.name": "studio"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


@asynccontextmanager
async def lifespan():
    if os.environ.get("STUDIO_OWN_PROVIDER"):
        set_own_provider()
    yield


app = App("studio", lifespan=lifespan)


@app.job
async def publish(ctx: Context, secret: str = "") -> str:
    return secret


@app.job(attempts=2, backoff=0)
def render(ctx: Context, secret: str) -> None:
    logging.getLogger("studio").warning("rendering %s", secret)
    if ctx.attempt == 1:
        raise ValueError(secret)
    with tracer.start_as_current_span("draw"):
        publish.enqueue_sync(secret)


@app.job
async def order(ctx: Context, secret: str) -> None:
    with tracer.start_as_current_span("plan"):
        await render.enqueue(secret)


@app.job(attempts=1, timeout="500ms")
def stall(ctx: Context) -> None:
    tracer.start_span("before stalling").end()
    time.sleep(60)


@app.task(every="1h", attempts=2, backoff=0)
async def tidy(ctx: Context) -> None:
    if ctx.attempt == 1:
        raise OSError("not yet")


async def visit(secret):
    """Enqueues by every route of the client's, each under a span named after it, and prints the jobs' ids."""
    import asyncpg

    pg, jobs = await asyncpg.connect(os.environ["JOBYARD_DATABASE_URL"]), {}
    with tracer.start_as_current_span("checkout"):
        jobs["checkout"] = await order.options(tenant="acme").enqueue(secret)
    with tracer.start_as_current_span("sync"):
        jobs["sync"] = publish.enqueue_sync()
    with tracer.start_as_current_span("transaction"):
        async with pg.transaction():
            jobs["transaction"] = await publish.options(conn=pg).enqueue()
    with tracer.start_as_current_span("batch"):
        await app.enqueue_many(publish.prepare() for _ in range(2))
    with tracer.start_as_current_span("apart"):
        jobs["apart"] = await publish.options(traceparent=None).enqueue()
    async for event in jobyard.subscribe(
        "mailer", app="studio", type="render", events=["retrying", "completed"]
    ):
        tracer.start_span(f"heard {event.data['state']}").end()
        if event.data["state"] == "completed":
            break
    tracer.start_span("after the loop").end()
    await app.close()
    del os.environ["JOBYARD_NATS_URL"]
    with tracer.start_as_current_span("http"):
        jobs["http"] = await publish.enqueue()
    await asyncio.gather(app.close(), pg.close())
    print(json.dumps({route: str(job.id) for route, job in jobs.items()}))


if __name__ == "__main__":
    set_own_provider()
    asyncio.run(visit(sys.argv[1]))
