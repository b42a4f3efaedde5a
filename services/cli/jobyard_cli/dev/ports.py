"""Free ports on the loopback interface."""

import itertools
import random
import socket

from jobyard.errors import JobyardError

LOOPBACK = "127.0.0.1"

# Below the range that systems lend to outgoing connections, one of which could
# otherwise take a server's port while the server restarts.
_QUIET_PORTS = range(20_000, 32_000)
# In turn, so that a port is not given out again before its server has bound it.
_CANDIDATES = itertools.cycle(random.SystemRandom().sample(_QUIET_PORTS, 2_000))


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        # Servers bind this way too, so connections in TIME_WAIT do not count.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except (OSError, OverflowError):
            return False
    return True


def free_port(*preferred: int | None) -> int:
    """The first of `preferred` that is free, or else any free port."""
    for port in itertools.chain(preferred, itertools.islice(_CANDIDATES, 200)):
        if port and is_free(port):
            return port
    raise JobyardError(f"cannot listen on any port of {LOOPBACK}: check that the loopback interface is up")
