"""What `jobyard dev` tells the person at the terminal."""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from jobyard.client.addresses import DEV_ENV_FILE


def say(text: str) -> None:
    # Unbuffered, and with errors ignored, because a closed terminal or pipe must not upset a shutdown.
    with suppress(OSError):
        os.write(sys.stdout.fileno(), os.fsencode(f"{text}\n"))


def banner(url: str, token: str, env_file: Path, app: str | None) -> str:
    steps = ["jobyard overview"]
    if app:
        steps.append("jobyard enqueue APP TYPE --args '{...}' --wait")
    else:
        steps.append("jobyard executor MODULE:APP")
    # Clients find the usual env file by themselves. An executor reads only its environment.
    if not app or env_file != DEV_ENV_FILE.absolute():
        steps.insert(0, f"set -a; . {shlex.quote(str(env_file))}; set +a")
    return "\n".join(
        [
            "",
            f"Jobyard is ready{f', running {app}' if app else ''}. Ctrl-C stops it.",
            "",
            f"  API      {url}/api/v1",
            f"  Sign in  {url}/sign-in?token={token}",
            "",
            "In another terminal, try:",
            "",
            *(f"  {step}" for step in steps),
            "",
        ]
    )
