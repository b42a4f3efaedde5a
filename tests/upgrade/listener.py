"""A subscriber written for 0.1.0: `listener NAME TYPE [JOB]` prints events, until one is about that job."""

import asyncio
import sys

import jobyard


async def listen(name, job_type, last_job=None):
    async with jobyard.subscribe(name, app="depot", type=job_type) as events:
        async for event in events:
            if event.subject == last_job:
                break
            print("heard", event.subject, event.type.rpartition(".")[2], flush=True)


asyncio.run(listen(*sys.argv[1:]))
