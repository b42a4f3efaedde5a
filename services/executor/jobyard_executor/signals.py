"""Signal handlers that hold for this process alone."""

import os
import signal
from collections.abc import Callable


def on_signal(signum: int, react: Callable[[], object]) -> None:
    """Calls `react` on the signal. A process that a job's handler forks gets the default action back.

    Unlike an event loop's own signal handlers, `react` runs even while a coroutine blocks the loop.
    """
    signal.signal(signum, lambda *_: react())
    os.register_at_fork(after_in_child=lambda: signal.signal(signum, signal.SIG_DFL))
