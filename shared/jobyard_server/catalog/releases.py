"""Which of an app's releases is the newer."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

R = TypeVar("R", bound=Any)
"""A row of `jobyard.releases`."""


def oldest_first(releases: Sequence[R]) -> list[R]:
    """By version where all are numbers like 1.10.2, and else by when each was first declared."""
    numbered = all(re.fullmatch(r"v?[0-9]{1,18}(\.[0-9]{1,18})*", row["version"] or "") for row in releases)

    def age(row: R) -> tuple[list[int], int]:
        return [int(part) for part in row["version"].lstrip("v").split(".")] if numbered else [], row["rank"]

    return sorted(releases, key=age)
