"""What the local PostgreSQL and NATS have in common: a folder, a port, a password and a process."""

import secrets
import signal
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import BinaryIO, ClassVar, Self

import msgspec

from jobyard.errors import JobyardError
from jobyard_cli.dev.files import open_private, take_lock, write_private
from jobyard_cli.dev.ports import free_port, is_free
from jobyard_cli.dev.tether import Child

USER = "jobyard"

_START_SECONDS = 120
_STOP_SECONDS = 30
_LOCK_SECONDS = 10


class Access(msgspec.Struct, frozen=True):
    port: int
    password: str


class LocalServer(ABC):
    """A server on loopback that keeps its data, port and password in `directory`."""

    name: ClassVar[str]
    _stop_signal: ClassVar[signal.Signals]

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self.log = self.directory / "server.log"
        self._child: Child | None = None
        self._access: Access | None = None

    @property
    @abstractmethod
    def url(self) -> str:
        """The address, with credentials."""

    @abstractmethod
    def _launch(self, lock: BinaryIO, log: BinaryIO) -> Child:
        """Start the program, which inherits `lock` and writes to `log`."""

    @abstractmethod
    def _answers(self) -> bool: ...

    @property
    def access(self) -> Access:
        if self._access is None:
            raise JobyardError(f"{self.name} has no address yet: call start() first")
        return self._access

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.running

    @property
    def pid(self) -> int:
        if self._child is None:
            raise JobyardError(f"{self.name} is not running: call start() first")
        return self._child.process.pid

    def start(self) -> None:
        """Create the data on first use, start the server, and wait until it answers."""
        if self.running:
            return
        self.kill()
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Another program can take the port between our check and the server's bind.
        for _ in range(3):
            if self._try_start():
                return
            if is_free(self.access.port):
                break
        raise self._failure("did not start")

    def stop(self) -> None:
        """Shut down cleanly."""
        if self._child:
            self._child.stop(self._stop_signal, _STOP_SECONDS)
            self._child = None

    def kill(self) -> None:
        """End as in a crash, so that the next start has to recover."""
        if self._child:
            self._child.kill()
            self._child = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _try_start(self) -> bool:
        # Every process of the server inherits the lock, so taking it proves that the last run is over.
        lock = take_lock(self.directory / "lock", _LOCK_SECONDS)
        if lock is None:
            raise JobyardError(f"another {self.name} is using {self.directory}: stop it first")
        try:
            with lock, open_private(self.log) as log:
                self._access = self._choose_access()
                self._child = self._launch(lock, log)
            deadline = time.monotonic() + _START_SECONDS
            while self.running:
                if self._answers():
                    return True
                if time.monotonic() > deadline:
                    raise self._failure(f"did not answer within {_START_SECONDS} seconds")
                time.sleep(0.02)
        except BaseException:
            self.kill()
            raise
        self.kill()
        return False

    def _choose_access(self) -> Access:
        path = self.directory / "access.json"
        try:
            kept = msgspec.json.decode(path.read_bytes(), type=Access)
            access = Access(free_port(kept.port), kept.password)
        except FileNotFoundError:
            access = Access(free_port(), secrets.token_hex(24))
        except msgspec.DecodeError as error:
            raise JobyardError(f"{path} is damaged ({error}): restore it, or use a new folder") from None
        write_private(path, msgspec.json.encode(access).decode())
        return access

    def _failure(self, what: str) -> JobyardError:
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])
        return JobyardError(f"{self.name} {what}. The end of {self.log} says:\n{tail}")
