"""Undoes what an attempt changes in its process's folder, environment and umask, when that attempt ends.

Python has no hook for all three, so this wraps the functions that change them. Comparing them after every
attempt would cost more than all else that the executor does for a quick job.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any

from jobyard_executor.handlers.host import calling_attempt


class Surroundings:
    """Made before the app is imported, so that `from os import chdir` gets the wrapper too."""

    def __init__(self) -> None:
        self.remember()
        for name in ("chdir", "fchdir"):
            _after(name, lambda *_, **__: ("folder", self._restore_folder))
        _after("umask", lambda _: ("umask", partial(os.umask, self.umask)))
        # `os.environ` calls these two.
        for name in ("putenv", "unsetenv"):
            _after(name, lambda key, *_: (os.fsencode(key), partial(self._restore_variable, key)))

    def remember(self) -> None:
        """Attempts start with things as they are now."""
        self._folder, self.environment = Path.cwd(), dict(os.environ)
        self.umask = os.umask(0o077)
        os.umask(self.umask)

    def _restore_folder(self) -> None:
        # A deploy may have removed it.
        with suppress(OSError):
            os.chdir(self._folder)

    def _restore_variable(self, key: str | bytes) -> None:
        name = os.fsdecode(key)
        if name in self.environment:
            os.environ[name] = self.environment[name]
        else:
            os.environ.pop(name, None)
            os.unsetenv(name)
        if name == "TZ":
            time.tzset()


def _after(name: str, undoing: Callable[..., tuple[str | bytes, Callable[[], object]]]) -> None:
    """`undoing` takes the arguments of `os.NAME`, and gives what the call has changed, and how to undo it."""
    change = getattr(os, name)

    @wraps(change)
    def change_for_attempt(*args: Any, **kwargs: Any) -> Any:
        result = change(*args, **kwargs)
        if attempt := calling_attempt():
            attempt.at_end(*undoing(*args, **kwargs))
        return result

    setattr(os, name, change_for_attempt)
