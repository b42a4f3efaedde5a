"""Watches the project's Python files, for `--reload`."""

import importlib.util
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import watchfiles

from jobyard.errors import JobyardError

# An editor's save, or a `git checkout`, is several changes that should make one restart.
_QUIET_MILLISECONDS, _MOST_MILLISECONDS = 50, 250


class _OwnCode(watchfiles.PythonFilter):
    # A virtual environment may have any name.
    ignore_dirs = (*watchfiles.PythonFilter.ignore_dirs, "site-packages")


class Sources:
    def __init__(self, folder: Path, wake: Callable[[], None]) -> None:
        """`wake` is called, on another thread, whenever `take_changes` has something new."""
        self._folder, self._wake = folder, wake
        self._found: SimpleQueue[Path | Exception] = SimpleQueue()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="sources", daemon=True)
        self._thread.start()

    def take_changes(self) -> list[str]:
        """The files that have changed since the last call. Python will read them anew."""
        changed = set()
        while not self._found.empty():
            if isinstance(path := self._found.get(), Exception):
                raise JobyardError(
                    f"--reload cannot watch {self._folder} ({path}): set WATCHFILES_FORCE_POLLING=true"
                )
            # Python trusts a compiled file whose source has the same size, and the same time to the second.
            with suppress(OSError):
                Path(importlib.util.cache_from_source(path)).unlink()
            changed.add(str(path).removeprefix(f"{self._folder}/"))
        return sorted(changed)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        try:
            for changes in watchfiles.watch(
                self._folder,
                watch_filter=_OwnCode(),
                step=_QUIET_MILLISECONDS,
                debounce=_MOST_MILLISECONDS,
                stop_event=self._stop,
                ignore_permission_denied=True,
            ):
                for _, path in changes:
                    self._found.put(Path(path))
                self._wake()
        except Exception as error:
            self._found.put(error)
            self._wake()
