"""How fast one subscriber with an empty loop body reads a backlog of events."""

import os
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

from jobyard.bus import Bus
from jobyard.messages.codec import encode
from jobyard.messages.events import Event, event_subject
from jobyard.streams import ensure_stream
from jobyard.subscription import subscribe
from jobyard_cli.dev.nats import LocalNats
from tests.benchmarks.report import table

LIFE = ("queued", "started", "completed")


async def measure_subscribing(jobs: int, window: int, events: tuple[str, ...]) -> float:
    """Events a second."""
    with (
        TemporaryDirectory(prefix="jobyard-bench-") as folder,
        LocalNats(Path(folder)) as nats,
        patch.dict(os.environ, JOBYARD_NATS_URL=nats.url),
    ):
        await _publish(nats.url, jobs)
        times: list[float] = []
        async with subscribe("bench", events=events, window=window) as subscription:
            async for _ in subscription:
                times.append(time.monotonic())
                if len(times) == jobs * len(events):
                    break
    return (len(times) - 1) / (times[-1] - times[0])


async def _publish(url: str, jobs: int) -> None:
    async with Bus(url, "benchmark") as bus:
        jetstream = (await bus.client()).jetstream()
        await ensure_stream(jetstream)
        for job in range(jobs):
            for sequence, name in enumerate(LIFE, 1):
                event = Event(
                    id=f"{job}-{sequence}",
                    source="/bench",
                    type=f"jobyard.job.{name}",
                    subject=str(job),
                    time=datetime.now(UTC),
                    data={"id": job, "app": "bench", "type": "nothing", "state": name, "sequence": sequence},
                )
                await jetstream.publish(event_subject("bench", "job", "nothing", name), encode(event))


def subscribing_report(runs: Mapping[tuple[int, tuple[str, ...]], list[float]]) -> str:
    rows = [
        (str(window), ", ".join(events), f"{median(rates):,.0f}") for (window, events), rates in runs.items()
    ]
    return table("One subscriber with an empty loop body.", ("Window", "Events", "Events/s"), rows)
