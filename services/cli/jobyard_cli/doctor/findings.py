"""What a check found, and how checks are run so that none holds up or hides another."""

import asyncio
from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

from jobyard.errors import JobyardError

PATIENCE_SECONDS = 12


class Finding(NamedTuple):
    level: Literal["ok", "note", "warn", "FAIL"]
    words: str
    remedy: str = ""


Check = AsyncIterator[Finding]


def ok(words: str) -> Finding:
    return Finding("ok", words)


def note(words: str, remedy: str = "") -> Finding:
    return Finding("note", words, remedy)


def warn(words: str, remedy: str) -> Finding:
    return Finding("warn", words, remedy)


def fail(words: str, remedy: str) -> Finding:
    return Finding("FAIL", words, remedy)


def not_yet(words: str, remedy: str, *, must_run: bool) -> Finding:
    """For what is in order before the first start, and only then."""
    return fail(words, remedy) if must_run else note(words, remedy)


async def findings_of(check: Check) -> list[Finding]:
    found = []
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            async for finding in check:
                found.append(finding)
    except TimeoutError:
        found.append(fail("it did not answer in time", "check the server's load and log, and the way to it"))
    except JobyardError as error:
        # These say what to do, and show no secret.
        found.append(Finding("FAIL", str(error)))
    except Exception as error:
        found.append(fail(f"the check broke off with {type(error).__name__}", "see the server's log"))
    return found


def clock(server: float, asked_at: float, answered_at: float) -> Finding:
    """All three are Unix times. The server read its clock at some moment between the other two."""
    off = max(server - answered_at, asked_at - server)
    if off < 2:
        return ok("its clock agrees with this machine's")
    words = f"its clock is {off:,.0f} s {'ahead of' if server > answered_at else 'behind'} this machine's"
    return (warn if off < 30 else fail)(words, "keep both machines on time with NTP")
