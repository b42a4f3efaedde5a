"""A Celery app with one plain function that does nothing."""

from celery import Celery

from tests.benchmarks.starts import append_start

app = Celery("bench")
app.conf.update(
    # Its guide to optimizing advises a large prefetch for short tasks, and its guide to tasks to turn off
    # results and rate limits. It acknowledges a job before running it, by default.
    worker_prefetch_multiplier=128,
    task_ignore_result=True,
    worker_disable_rate_limits=True,
)


@app.task(name="nothing")
def nothing(number: int) -> None:
    append_start(number)
