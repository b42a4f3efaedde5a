"""A private NATS server with JetStream."""

import json
import signal
import socket
from typing import BinaryIO

from jobyard_cli.dev.files import write_private
from jobyard_cli.dev.ports import LOOPBACK
from jobyard_cli.dev.programs import find_nats
from jobyard_cli.dev.server import USER, LocalServer
from jobyard_cli.dev.tether import Child


class LocalNats(LocalServer):
    name = "NATS"
    _stop_signal = signal.SIGINT

    @property
    def url(self) -> str:
        return f"nats://{USER}:{self.access.password}@{LOOPBACK}:{self.access.port}"

    def _launch(self, lock: BinaryIO, log: BinaryIO) -> Child:
        config = self.directory / "nats.conf"
        # The store is named from the working folder, so no path needs quoting.
        write_private(
            config,
            f'listen: "{LOOPBACK}:{self.access.port}"\n'
            f'authorization {{ user: "{USER}", password: "{self.access.password}", timeout: 10 }}\n'
            'jetstream { store_dir: "data" }\n',
        )
        return Child(
            [str(find_nats()), "--config", str(config)],
            cwd=self.directory,
            stdout=log,
            stderr=log,
            pass_fds=[lock.fileno()],
        )

    def _answers(self) -> bool:
        # Signing in shows that the port is this server's, and not another's that got there first.
        hello = json.dumps({"user": USER, "pass": self.access.password, "verbose": False})
        try:
            with (
                socket.create_connection((LOOPBACK, self.access.port), timeout=2) as link,
                link.makefile("rb") as lines,
            ):
                if not lines.readline().startswith(b"INFO"):
                    return False
                link.sendall(f"CONNECT {hello}\r\nPING\r\n".encode())
                return lines.readline().startswith(b"PONG")
        except OSError:
            return False
