"""Where a client finds Jobyard: in the environment, or else in the file that `jobyard dev` writes."""

import os
from collections.abc import Mapping
from pathlib import Path

DEV_ENV_FILE = Path(".jobyard/env")


def read_env_file(path: Path) -> dict[str, str]:
    pairs = (line.partition("=") for line in path.read_text().splitlines())
    return {key: value for key, _, value in pairs if value}


def addresses(*wanted: str) -> Mapping[str, str]:
    """The environment if it sets any of the wanted variables, else the dev file's values.

    The two are never mixed, so a real installation's address is not used with a local one's token.
    """
    if any(os.environ.get(name) for name in wanted) or not DEV_ENV_FILE.exists():
        return os.environ
    return read_env_file(DEV_ENV_FILE)
