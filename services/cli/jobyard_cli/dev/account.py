"""Lets root run PostgreSQL, which refuses root, as another user and with no privileges."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

_NOBODY = 65534


class Handover(NamedTuple):
    """How a child reaches a folder: its name for it, and what `Popen` needs for that name to work."""

    path: str
    descriptors: list[int]
    identity: dict[str, Any]


@contextmanager
def hand_over(folder: Path) -> Iterator[Handover]:
    """Make `folder` usable by a child that is not root, even below folders that only root may enter.

    The child inherits the open folder and calls it /proc/self/fd/N, a path that skips the folder's
    parents. That takes no capability, namespace or mount, and no change to the parents' modes.
    """
    if os.geteuid() != 0:
        yield Handover(str(folder), [], {})
        return
    if folder.stat().st_uid == 0:
        _give_away(folder)
    owner = folder.stat()
    identity = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        shortcut = Path(f"/proc/self/fd/{descriptor}")
        yield Handover(str(shortcut if shortcut.exists() else folder), [descriptor], identity)
    finally:
        os.close(descriptor)


def _give_away(folder: Path) -> None:
    user, group = _unprivileged_account()
    # The folder itself goes last, so that an interrupted pass is repeated.
    for path in (*folder.rglob("*"), folder):
        os.chown(path, user, group, follow_symlinks=False)


def _unprivileged_account() -> tuple[int, int]:
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            account = pwd.getpwnam(name)
            return account.pw_uid, account.pw_gid
    return _NOBODY, _NOBODY
