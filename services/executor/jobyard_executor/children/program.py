"""What a child process runs: the handlers that its executor sends, one at a time."""

import os
import signal
import sys

from jobyard.context import Running
from jobyard_executor.children.attempt import WARNING_SIGNAL, ChildAttempt
from jobyard_executor.children.frames import FromChild
from jobyard_executor.children.link import Link
from jobyard_executor.children.loop import ChildLoop
from jobyard_executor.children.threads import follow_threads
from jobyard_executor.handlers.adoption import adopt_process
from jobyard_executor.handlers.calls import start_process
from jobyard_executor.lifelines import die_with_the_executor
from jobyard_executor.loading import load_app
from jobyard_executor.signals import on_signal
from jobyard_server.telemetry.exporting import export_traces


def _notice_shutdown() -> None:
    ChildAttempt.stopping = True


def _notice_warning() -> None:
    if isinstance(attempt := Running.in_process, ChildAttempt):
        attempt.take_warning()


def main(target: str, channel: int, lifeline: int, umask: int) -> None:
    die_with_the_executor(lifeline)
    on_signal(signal.SIGTERM, _notice_shutdown)
    os.umask(umask)
    link, loop = Link(channel), ChildLoop()
    surroundings = adopt_process()
    follow_threads()
    app = load_app(target)
    state = start_process(app, loop.set_up)
    surroundings.remember()
    on_signal(WARNING_SIGNAL, _notice_warning)
    export_traces("executor")
    link.send(FromChild())  # ready
    while lease := link.next_lease():
        ChildAttempt(app, lease, state, link, loop).run()


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
