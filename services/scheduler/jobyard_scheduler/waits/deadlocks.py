"""Finds the waits that can never end, and picks one handler in each deadlock to give up."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from jobyard_scheduler.waits.graph import Graph, Limit, Node, StoredWait, walk

_MOST_STEPS_TOLD = 6

_Edges = dict[Node, list[Node]]


def deadlocks(graph: Graph, waiters: Iterable[int]) -> Iterator[tuple[StoredWait, str]]:
    """Of those that these handlers are caught in, or wait for: each wait to give up, and why."""
    stuck = _stuck(graph, waiters)
    for knot in _knots(stuck):
        waits = [
            wait
            for node in knot
            if isinstance(node, int)
            for wait in graph.waits_of(node)
            if wait.awaited in knot
        ]
        # Servers report at different times, and one wait may have been over before another began.
        if waits and max(wait.since for wait in waits) <= min(wait.reported_at for wait in waits):
            # Every server comes to the same choice. The newest job has usually done the least work.
            newest = max(wait.job_id for wait in waits)
            yield from ((wait, _why(graph, stuck, wait)) for wait in waits if wait.job_id == newest)


def _stuck(graph: Graph, starts: Iterable[Node]) -> _Edges:
    """What is left when everything that can end has ended, each with the stuck ones that it waits for."""
    edges = {node: graph.blockers(node) for node, _ in walk(starts, graph.blockers)}
    needed, waiting_for = {node: graph.ends_needed(node) for node in edges}, _reversed(edges)
    ending = [node for node in edges if not needed[node]]
    while ending:
        for node in waiting_for[ending.pop()]:
            needed[node] -= 1
            if not needed[node]:
                ending.append(node)
    return {node: [each for each in edges[node] if needed[each] > 0] for node in edges if needed[node] > 0}


def _knots(stuck: _Edges) -> Iterator[set[Node]]:
    """The groups that wait only for each other. Whatever else is stuck may go on once those are undone."""
    waiting_for = _reversed(stuck)
    settled: set[Node] = set()
    for node in stuck:
        while node not in settled:
            ahead = [each for each, _ in walk([node], stuck.__getitem__)]
            behind = {each for each, _ in walk([node], waiting_for.__getitem__)}
            if further := [each for each in ahead if each not in behind]:
                node = further[-1]
            else:
                yield set(ahead)
                settled |= behind


def _reversed(edges: _Edges) -> _Edges:
    turned: _Edges = defaultdict(list)
    for node, blockers in edges.items():
        for blocker in blockers:
            turned[blocker].append(node)
    return turned


def _why(graph: Graph, stuck: _Edges, wait: StoredWait) -> str:
    if wait.awaited == wait.job_id:
        return f"job {wait.job_id} awaits its own result"
    start: Node = wait.awaited
    came_from = dict(walk([start], stuck.__getitem__))
    path: list[Node] = [wait.job_id]
    while (before := came_from[path[-1]]) is not None:
        path.append(before)
    steps = [_step(graph, *pair) for pair in pairwise(reversed(path))]
    if len(steps) > _MOST_STEPS_TOLD:
        steps[_MOST_STEPS_TOLD - 2 : -1] = ["so on"]
    return f"{', and '.join(steps)}. So job {wait.job_id} would await job {wait.awaited} for ever"


def _step(graph: Graph, node: Node, blocker: Node) -> str:
    if isinstance(node, Limit):
        return f"all of those are taken by handlers that await other jobs, such as job {blocker}"
    if isinstance(blocker, Limit):
        whose = "the limit " * (blocker.key.owner == "limit") + blocker.key.name
        return f"job {node} needs one of the places under {blocker.key.kind}={blocker.most} of {whose}"
    job = graph.jobs[node]
    if job["state"] != "waiting":
        return f"job {node} awaits job {blocker}"
    if blocker == job["first_in_lane"]:
        return f"job {node} is behind job {blocker} in its lane"
    return f"job {node} depends on job {blocker}"
