"""An app with many tasks that do nothing.

New tasks all run at once. Each one's interval is a little longer than the last one's, so after a quiet
spell their second runs come due evenly.
"""

import os
from datetime import timedelta

from jobyard import App, Context

SPREAD_SECONDS = 100

app = App("bench")


async def nothing(ctx: Context) -> None: ...


def intervals(tasks: int, quiet_seconds: int) -> dict[str, timedelta]:
    return {
        f"task_{number}": timedelta(seconds=round(quiet_seconds + SPREAD_SECONDS * number / tasks, 3))
        for number in range(tasks)
    }


_declared = intervals(int(os.environ.get("BENCH_TASKS", 0)), int(os.environ.get("BENCH_QUIET_SECONDS", 0)))
for name, every in _declared.items():
    app.task(name=name, every=every)(nothing)
