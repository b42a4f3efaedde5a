"""The search for deadlocks, against playing the same jobs through one at a time."""

from hypothesis import given
from hypothesis import strategies as st

from jobyard.messages.settings import TypeSettings
from jobyard_scheduler.waits.deadlocks import deadlocks
from jobyard_scheduler.waits.graph import Graph, StoredWait
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.defined import Defined

IDS = range(1, 8)
JOBS = st.tuples(
    *[st.tuples(st.booleans(), st.booleans(), st.sets(st.sampled_from(IDS), max_size=2))] * len(IDS)
)


def job(job_id, state, type="free", after=()):
    facts = {"id": job_id, "app": "a", "type": type, "state": state, "token": 1, "after": list(after)}
    return facts | {"tenant": None, "gate_keys": None, "stop": None, "first_in_lane": None}


def to_give_up(jobs, waits, most=1):
    catalog = Catalog("a")
    catalog.types["limited"] = Defined(kind="type", name="limited", settings=TypeSettings(concurrency=most))
    graph = Graph(waits, {"a": catalog})
    graph.add(jobs)
    return {wait for wait, _ in deadlocks(graph, [wait.job_id for wait in waits])}


def never_end(jobs, waits, most):
    left = {each["id"]: each for each in jobs}

    def can_end(each):
        before = each["after"] + [wait.awaited for wait in waits if wait.job_id == each["id"]]
        holders = sum((other["state"], other["type"]) == ("running", "limited") for other in left.values())
        lacks_a_place = (each["state"], each["type"]) == ("waiting", "limited") and holders >= most
        return not (left.keys() & before or lacks_a_place)

    while ending := next(filter(can_end, left.values()), None):
        del left[ending["id"]]
    return set(left)


@given(JOBS, st.integers(1, 3))
def test_only_waits_that_can_never_end_are_given_up_and_then_every_job_can_end(drawn, most):
    jobs, waits = [], set()
    for job_id, (is_running, is_limited, others) in zip(IDS, drawn, strict=True):
        after = () if is_running else [each for each in others if each < job_id]
        jobs.append(
            job(job_id, "running" if is_running else "waiting", "limited" if is_limited else "free", after)
        )
        waits |= {StoredWait(job_id, 1, each, "server", 0, 0) for each in others if is_running}
    while hopeless := to_give_up(jobs, waits, most):
        assert {wait.awaited for wait in hopeless} <= never_end(jobs, waits, most)
        waits -= hopeless
    assert not never_end(jobs, waits, most)


def test_a_wait_counts_only_if_its_attempt_is_current_and_it_was_confirmed_after_the_others_began():
    jobs, later = [job(1, "running"), job(2, "running")], StoredWait(2, 1, 1, "b", since=5, reported_at=6)
    earlier = StoredWait(1, 1, 2, "a", since=0, reported_at=5)
    assert to_give_up(jobs, [earlier, later]) == {later}
    assert not to_give_up(jobs, [earlier._replace(reported_at=4), later])
    assert not to_give_up(jobs, [earlier._replace(token=2), later])
