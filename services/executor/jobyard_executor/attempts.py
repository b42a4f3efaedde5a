"""The attempts that a server holds, from their leases until their outcomes are stored."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, Literal

from jobyard import App
from jobyard.context import Running
from jobyard.messages.leases import Lease, LogLine, Outcome
from jobyard_executor.calls import call_coroutine, ended, timed_out
from jobyard_executor.children import Children
from jobyard_executor.job_log import LogBuffer

Verdict = Literal["stopped", "timeout"]

# Long enough for a handler's clean-up to finish, before one that swallowed the cancellation gets another.
_CANCEL_AGAIN_SECONDS = 5


class Attempt:
    __slots__ = (
        "_roster",
        "_timer",
        "begun",
        "buffer",
        "lease",
        "outcome",
        "progress",
        "task",
        "threads",
        "verdict",
        "wants_more",
    )

    def __init__(self, roster: "Roster", lease: Lease) -> None:
        self._roster, self.lease = roster, lease
        self._timer: asyncio.TimerHandle | None = None
        self.begun = self.wants_more = False
        self.threads: set[Future[Any]] | None = None
        self.verdict: Verdict | None = None
        self.outcome: Outcome | None = None
        self.progress: tuple[float, str | None] | None = None
        self.buffer: LogBuffer | None = None

    @property
    def state(self) -> Any:
        return self._roster.state

    @property
    def stopping(self) -> bool:
        return self._roster.stopping

    # A handler's threads may call these two.

    def show_progress(self, fraction: float, message: str | None) -> None:
        if not self.outcome:
            self.progress = fraction, message
            self._roster.with_news[self.lease.token] = self

    def log(self, line: LogLine) -> None:
        if not self.outcome:
            self.buffer = self.buffer or LogBuffer(self.lease.log_bytes)
            self.buffer.add(line)
            self._roster.with_news[self.lease.token] = self

    def launch(self) -> None:
        self.task = asyncio.create_task(self._run())

    def stop(self, verdict: Verdict) -> None:
        if not self.verdict:
            self.verdict = verdict
            # A task that is cancelled before its first step never runs, and would report nothing.
            if self.begun:
                self._cancel()

    def _cancel(self) -> None:
        self.task.cancel()
        self._set_timer(_CANCEL_AGAIN_SECONDS, self._cancel)

    def _start_the_clock(self) -> None:
        if self.lease.timeout_seconds:
            self._set_timer(self.lease.timeout_seconds, self.stop, "timeout")

    def _back_up_the_childs_clock(self) -> None:
        """For a handler that holds the child's interpreter lock. The second wait lets an outcome be read."""
        if self.lease.timeout_seconds:
            self._set_timer(self.lease.timeout_seconds, self._set_timer, 0.3, self.stop, "timeout")

    def _set_timer(self, seconds: float, *call: Any) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, *call)

    async def _run(self) -> None:
        roster, lease = self._roster, self.lease
        self.begun = True
        try:
            if self.verdict:
                outcome = ended(lease, "stopped")
            elif roster.app.types[lease.type].is_coroutine and not lease.isolated:
                Running.in_task.set(self)
                self._start_the_clock()
                outcome = await call_coroutine(roster.app, self)
            else:
                outcome = await roster.children.run(self, self._back_up_the_childs_clock)
        except BaseException as error:
            outcome = ended(lease, "error", f"the executor could not run it: {error!r}")
        if self._timer:
            self._timer.cancel()
        while self.verdict and self.threads:
            await asyncio.sleep(0.02)
        if self.verdict == "timeout":
            outcome = timed_out(lease, outcome.traceback)
        elif self.verdict:
            outcome = ended(lease, "stopped")
        self.outcome = outcome
        roster.finish(self)


class Roster:
    def __init__(self, app: App, children: Children, slots: int) -> None:
        self.app, self.children = app, children
        self.state: Any = None
        self.stopping = False
        self.free = slots
        self.running: dict[int, Attempt] = {}
        self.finished: dict[int, Attempt] = {}
        self.with_news: dict[int, Attempt] = {}
        """Those with progress or log lines to report. All three are by token."""
        self.changed = asyncio.Event()
        self._unlaunched: list[Attempt] = []

    def hold(self, leases: Iterable[Lease]) -> None:
        for lease in leases:
            self.running[lease.token] = attempt = Attempt(self, lease)
            self._unlaunched.append(attempt)
            self.free -= lease.slots

    def launch(self) -> None:
        for attempt in self._unlaunched:
            attempt.launch()
        self._unlaunched = []

    def stop(self, tokens: Iterable[int]) -> None:
        for token in tokens:
            if attempt := self.running.get(token):
                attempt.stop("stopped")

    def finish(self, attempt: Attempt) -> None:
        """A slot is free only now, when the handler has really stopped."""
        self.finished[attempt.lease.token] = self.running.pop(attempt.lease.token)
        self.free += attempt.lease.slots
        self.changed.set()
