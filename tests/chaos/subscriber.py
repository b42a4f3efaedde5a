"""`python -m tests.chaos.subscriber NAME FILE` subscribes, and adds each event's id to the file."""

import asyncio
import sys
from pathlib import Path

import jobyard


async def main(name, path):
    def fail(expired):
        sys.exit(f"ERROR {expired}")

    with path.open("ab", buffering=0) as file:
        async for event in jobyard.subscribe(name, app="chaos", on_expired=fail):
            file.write(f"{event.id}\n".encode())


asyncio.run(main(sys.argv[1], Path(sys.argv[2])))
