"""The files in which a process notes what it does. They are unbuffered, so that a kill loses no line."""

import os
import secrets
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path


def own_path():
    """An executor's children have the same."""
    return Path(os.environ["CHAOS_DIARY"])


@cache
def _file(suffix):
    return own_path().with_suffix(suffix).open("ab", buffering=0)


def write(suffix, *words):
    _file(suffix).write(f"{' '.join(map(str, words))}\n".encode())


@contextmanager
def noted(ctx, given="-"):
    """Gives a name for this run. Handlers return it, so a job's result says which of its runs counted."""
    run, how = secrets.token_hex(6), "returned"
    write(".diary", run, "began", time.time(), given, ctx.job_id)
    try:
        yield run
    except Exception:
        how = "raised"
        raise
    except BaseException as error:
        # By its name, since release 0.1.0 has no such class.
        how = "waited" if "Unwind" in (each.__name__ for each in type(error).__mro__) else "stopped"
        raise
    finally:
        write(".diary", run, how, time.time(), given, ctx.job_id)
