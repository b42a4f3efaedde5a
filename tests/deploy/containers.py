"""A container as a plain process, with its paths and ports moved to where this machine has room."""

import os
import re
import subprocess
from pathlib import Path
from tempfile import mkdtemp

from tests.support.processes import Process, free_port


class Container(Process):
    """`hosts` maps each `name:port` to where it really listens; `mounts` each path to a folder."""

    def __init__(self, command, variables, image, mounts, hosts, folder):
        self._image, self._mounts, self._hosts = image, mounts, hosts
        self.ports = {port: free_port() for port in re.findall(r"port=(\d+)", " ".join(command))}
        self._variables = image.environment | {name: self._moved(value) for name, value in variables.items()}
        if "/tmp" in mounts:
            self._variables |= {"TMPDIR": str(mounts["/tmp"]), "HOME": str(mounts["/tmp"])}
        self._log = Path(mkdtemp(dir=folder), f"{command[1].replace('/', '-')}.log")
        self.popen = self.execute(command)

    def execute(self, command):
        user = self._image.user if os.geteuid() == 0 else None
        with self._log.open("a") as log:
            return subprocess.Popen(
                [self._moved(word) for word in command],
                env=self._variables,
                cwd=self._image.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **({"user": user, "group": user, "extra_groups": []} if user else {}),
            )

    def _moved(self, text):
        moves = {"0.0.0.0": "127.0.0.1", **self._mounts}
        moves |= {f"@{name}": f"@{address}" for name, address in self._hosts.items()}
        for port, free in self.ports.items():
            moves |= {f"port={port}": f"port={free}", f"127.0.0.1:{port}": f"127.0.0.1:{free}"}
        return re.sub("|".join(map(re.escape, moves)), lambda match: str(moves[match[0]]), text)


def volume(parent, files=None):
    """An empty one that anybody may write to, or one with these files that nobody may."""
    folder = Path(mkdtemp(dir=parent))
    for name, text in (files or {}).items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o444)
    folder.chmod(0o777 if files is None else 0o755)
    return folder
