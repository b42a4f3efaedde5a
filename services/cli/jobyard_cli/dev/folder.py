"""The data folder: one `jobyard dev` at a time, and the files that it keeps there."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from jobyard.errors import JobyardError
from jobyard_cli.dev.files import take_lock, write_private
from jobyard_cli.dev.tether import Tether

# Long enough for the tether of a run that was just killed to let go.
_LOCK_SECONDS = 1


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.env_file = path / "env"

    def admin_token(self) -> str:
        if not (token := self._read("admin-token")):
            token = secrets.token_hex(24)
            write_private(self.path / "admin-token", token)
        return token

    def remembered_port(self) -> int | None:
        port = self._read("api-port")
        return int(port) if port.isdecimal() else None

    def remember_port(self, port: int) -> None:
        write_private(self.path / "api-port", str(port))

    def announce(self, variables: Mapping[str, str]) -> None:
        """Write the env file, whose presence tells scripts that everything is ready."""
        write_private(self.env_file, "".join(f"{name}={value}\n" for name, value in variables.items()))

    def withdraw(self) -> None:
        self.env_file.unlink(missing_ok=True)

    def _read(self, name: str) -> str:
        try:
            return (self.path / name).read_text(errors="replace").strip()
        except FileNotFoundError:
            return ""


@contextmanager
def claim_folder(path: Path) -> Iterator[DataFolder]:
    folder = DataFolder(path.absolute())
    with ExitStack() as undo:
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = take_lock(path / "lock", _LOCK_SECONDS)
            if lock is None:
                raise JobyardError(
                    f"another `jobyard dev` is using {folder.path}: "
                    "stop it, or give this one its own folder with --data-dir"
                )
            undo.enter_context(lock)
            folder.withdraw()
            if not (path / ".gitignore").exists():
                (path / ".gitignore").write_text("*\n")
        except OSError as error:
            raise JobyardError(
                f"cannot keep data in {folder.path} ({error.strerror}): choose another folder with --data-dir"
            ) from None
        # Even `kill -9` takes the env file away. The tether shares the lock, so the file
        # that it removes is never the next run's.
        undo.callback(Tether("rm -f env", cwd=path, holding=[lock.fileno()]).release)
        yield folder
