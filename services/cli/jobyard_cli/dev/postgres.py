"""A private PostgreSQL server."""

import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any, BinaryIO

from jobyard.errors import JobyardError
from jobyard_cli.dev.account import hand_over
from jobyard_cli.dev.ports import LOOPBACK
from jobyard_cli.dev.programs import find_postgres
from jobyard_cli.dev.server import USER, LocalServer
from jobyard_cli.dev.tether import Child

DATABASE = "jobyard"

_SETTINGS = (
    f"--listen_addresses={LOOPBACK}",
    "--unix_socket_directories=",
    "--max_connections=200",
    "--max_prepared_transactions=20",
    # Statements and the details of errors quote job arguments, which must stay out of logs.
    "--log_min_error_statement=panic",
    "--log_error_verbosity=terse",
)


class LocalPostgres(LocalServer):
    name = "PostgreSQL"
    # A fast shutdown. SIGTERM would wait for every client to leave.
    _stop_signal = signal.SIGINT

    @property
    def url(self) -> str:
        return f"postgresql://{USER}:{self.access.password}@{LOOPBACK}:{self.access.port}/{DATABASE}"

    @property
    def _data(self) -> Path:
        return self.directory / "data"

    def _launch(self, lock: BinaryIO, log: BinaryIO) -> Child:
        if not self._data.exists():
            self._create(lock, log)
        postgres = find_postgres(int((self._data / "PG_VERSION").read_text()))
        # The lock shows this file to be stale. PostgreSQL would believe it if its pid were in use again.
        (self._data / "postmaster.pid").unlink(missing_ok=True)
        return _spawn([str(postgres), f"--port={self.access.port}", *_SETTINGS], self._data, lock, log)

    def _create(self, lock: BinaryIO, log: BinaryIO) -> None:
        """Build the cluster under another name, so that `data` is either whole or absent."""
        postgres = find_postgres()
        draft = self.directory / "data.new"
        if draft.exists():
            shutil.rmtree(draft)
        draft.mkdir(mode=0o700)

        def run(*command: str, script: str = "") -> None:
            child = _spawn(list(command), draft, lock, log, stdin=subprocess.PIPE)
            try:
                child.process.communicate(script.encode())
            finally:
                child.kill()
            if child.process.returncode:
                raise self._failure("could not create its data")

        initdb = postgres.with_name("initdb")
        run(str(initdb), f"--username={USER}", "--auth=reject", "--encoding=UTF8", "--locale=C")
        (draft / "pg_hba.conf").write_text(f"host all all {LOOPBACK}/32 scram-sha-256\n")
        run(
            *(str(postgres), "--single", "--exit_on_error=on", *_SETTINGS, "postgres"),
            script=f"ALTER ROLE {USER} PASSWORD '{self.access.password}'\nCREATE DATABASE {DATABASE}\n",
        )
        draft.rename(self._data)

    def _answers(self) -> bool:
        # pg_ctl waits in the same way: the eighth line of this file is the server's state.
        try:
            lines = (self._data / "postmaster.pid").read_bytes().splitlines()
        except FileNotFoundError:
            return False
        return len(lines) >= 8 and lines[7].strip() == b"ready"


def _spawn(command: list[str], data: Path, lock: BinaryIO, log: BinaryIO, **options: Any) -> Child:
    with hand_over(data) as folder:
        # Only these variables, since the user's own PGPORT or PGOPTIONS are meant for another server.
        environment = {key: os.environ[key] for key in ("PATH", "LD_LIBRARY_PATH") if key in os.environ}
        try:
            return Child(
                command,
                # An immediate shutdown, which unlike SIGKILL also ends the backends and frees shared memory.
                last_signal=signal.SIGQUIT,
                env=environment | {"PGDATA": folder.path, "LC_ALL": "C", "TZ": "UTC"},
                cwd="/",
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno(), *folder.descriptors],
                **folder.identity,
                **options,
            )
        except PermissionError:
            raise JobyardError(
                f"{command[0]} cannot be run by an ordinary user, and PostgreSQL refuses root: "
                "install it in a folder that all users can read, or run this as an ordinary user"
            ) from None
