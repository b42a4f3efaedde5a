"""What an attempt has in either process: in the executor, or in a child."""

from collections import ChainMap
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import cached_property
from typing import Any

import psutil

from jobyard import App
from jobyard.context import Host, Running
from jobyard.errors import Invalid
from jobyard.flows.replay import FlowHost, Replay
from jobyard.messages.codec import decode
from jobyard.messages.leases import Lease

WARNING_SECONDS = 0.75
"""How long a handler has to clean up before its processes are killed. A cancel must take under a second."""


class BaseAttempt(Host, FlowHost):
    """The `Host` of a handler. Defaults are class attributes, so that an attempt is cheap to create."""

    app: App
    lease: Lease
    wants_more = enqueued = False
    flow: Replay | None = None
    error: BaseException | None = None
    """What failed it, kept only if the app has an `on_failure`."""
    never_awaited: str | None = None
    """The name of its handler's coroutine, if a wrapper dropped that."""
    threads: set[Future[Any]] | None = None
    """What its coroutine has handed to pools of threads, and is still under way."""
    subprocesses: set[psutil.Process] | None = None
    """The processes that its coroutine has started."""
    clean_ups: dict[Hashable, Callable[[], object]] | None = None

    @cached_property
    def args(self) -> dict[str, Any]:
        """Read anew, so that they are as they were sent, whatever the handler does to its own."""
        try:
            return self.app.types[self.lease.type].signature.decode_args(self.lease.args)
        except Invalid:
            return decode(self.lease.args, dict[str, Any])

    @cached_property
    def unfinished_lines(self) -> dict[Hashable, bytes]:
        """What it has printed since the last line break, by stream and thread."""
        return {}

    def replay(self) -> Replay:
        self.flow = self.flow or Replay(self, self.app.codecs, ChainMap({}, self.app.types))
        return self.flow

    @property
    def is_catching_up(self) -> bool:
        """Whether its flow is replaying stored calls. What it logs meanwhile is in the job's log already."""
        return self.flow is not None and self.flow.is_catching_up

    def at_end(self, key: Hashable, clean_up: Callable[[], object]) -> None:
        """Has the function called when the attempt ends. It replaces an earlier one with the same key."""
        self.clean_ups = self.clean_ups or {}
        self.clean_ups[key] = clean_up

    def clean_up(self) -> None:
        for clean_up in list((self.clean_ups or {}).values()):
            clean_up()
        self.clean_ups = None


def calling_attempt() -> BaseAttempt | None:
    """The attempt that set the calling code going. It may have ended."""
    host = Running.starter()
    return host if isinstance(host, BaseAttempt) else None
