"""The buckets that have found a gate closed.

Two gates that many buckets share may be closed by turns. So the buckets that have the same such gates form
one rotation, which moves from gate to gate as a whole.
"""

from collections.abc import Hashable
from typing import Any

from jobyard_server.limits.kinds import Gate, GateKey
from jobyard_server.ordering.rotation import Bucket, Line, Refusers, Rotation


class Parking:
    def __init__(self, *, fair: bool) -> None:
        self._fair = fair
        self.lines: dict[GateKey, dict[Refusers, Line]] = {}
        self._line_of: dict[Hashable, Line] = {}

    def add(self, bucket: Bucket[Any], refusers: Refusers, closed: GateKey, gates: list[Gate]) -> Line:
        """Tenants take turns at a gate by when they last passed it, however busy their other types are."""
        lines = self.lines.setdefault(closed, {})
        line = lines.get(refusers) or lines.setdefault(refusers, Line(closed, refusers))
        alike: Hashable = refusers, tuple(gate.key for gate in gates if gate.key.split == closed.split)
        former = self._line_of.get(alike)
        rotation = former.rotations.pop(alike) if former else Rotation({}, fair=self._fair)
        line.rotations[alike], self._line_of[alike] = rotation, line
        if len(rotation.served) > 2 * len(rotation) + 1_000:
            rotation.served.clear()
        rotation.served[bucket.key.tenant] = max(bucket.served, rotation.served.get(bucket.key.tenant, 0))
        rotation.add(bucket)
        return line

    def first(self, line: Line) -> tuple[Rotation, Bucket[Any]] | None:
        """A line that turns out to be empty is forgotten."""
        if found := [(first, each) for each in line.rotations.values() if (first := each.first())]:
            (_, entry), rotation = min(found, key=lambda pair: pair[0])
            return rotation, entry[2]
        for alike in line.rotations:
            del self._line_of[alike]
        del self.lines[line.key][line.refusers]
        if not self.lines[line.key]:
            del self.lines[line.key]
        return None
