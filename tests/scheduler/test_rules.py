from datetime import UTC, datetime, timedelta
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from jobyard_scheduler.rules.claim import Claim
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.line import Line
from jobyard_scheduler.rules.read_ahead import ReadAhead
from jobyard_scheduler.rules.retries import retry_wait
from jobyard_server.gates import OPEN

START = datetime(2030, 1, 1, tzinfo=UTC)


@given(st.integers(1, 5_000), st.floats(0, 1))
def test_the_wait_doubles_with_jitter_up_to_its_maximum(failures, chance):
    wait = retry_wait(failures, 5, 3600, chance).total_seconds()
    plain = min(5 * 2 ** (failures - 1), 3600)
    assert plain <= wait <= min(plain * 1.2, 3600)


def test_attempt_five_thousand_waits_the_maximum():
    assert retry_wait(5_000, 5, 3600, 0.5) == timedelta(hours=1)


def make_job(job_id, type, tenant, priority, due):
    facts = dict.fromkeys(Job.__struct_fields__[: Job.__struct_fields__.index("state")])
    given = {"id": job_id, "type": type, "tenant": tenant, "priority": priority, "slots": 1}
    return Job(**facts | given, due_at=START + timedelta(seconds=due))


def claim_from(line, read_ahead, table, now, room, types):
    """The turn's loop, with a list in place of the table."""
    read_ahead.tidy()
    claim, taken = Claim(line, now, read_ahead.jobs), []
    while len(taken) < room:
        front = line.front(now, room - len(taken), lambda group: group.type in types, lambda _: OPEN)
        if not front:
            break
        if unread := claim.to_read(front, room - len(taken)):
            most = (room + read_ahead.extra) // len(unread) + 1
            read_ahead.note_read(room)
            for bucket in unread:
                rows = [job for job in table if job.bucket == bucket and job.position >= line.heads[bucket]]
                rows.sort(key=lambda job: job.position)
                claim.have_read(bucket, rows[: sum(job.due_at <= now for job in rows) + 1][:most], most)
            continue
        for job in claim.take(front, lambda _: True, room - len(taken)):
            taken.append(job)
    return taken


TYPES = st.sampled_from("abc")
ARRIVALS = st.lists(
    st.tuples(TYPES, st.sampled_from([None, *"wxyz"]), st.integers(1, 2), st.integers(0, 6)), max_size=25
)
ROUNDS = st.lists(
    st.tuples(ARRIVALS, st.integers(0, 4), st.integers(1, 12), st.sets(TYPES, min_size=1)), max_size=8
)


@settings(max_examples=300)
@given(ROUNDS, st.booleans())
def test_claims_follow_priority_then_the_tenant_served_longest_ago_then_position(rounds, fair):
    line, table, ids, served, stamps = Line(fair=fair), [], count(1), {}, count(1)
    read_ahead = ReadAhead()
    for second, (arrivals, canceled, room, types) in enumerate(rounds):
        now = START + timedelta(seconds=second)
        for arrival in arrivals:
            table.append(job := make_job(next(ids), *arrival))
            line.land(job.bucket, job.position)
            read_ahead.note_landing(job.bucket, job.position)
        if canceled:
            del table[:canceled]
            read_ahead.drop()
        for job in claim_from(line, read_ahead, list(table), now, room, types):
            ready = [each for each in table if each.due_at <= now and each.type in types]
            assert job is min(
                ready, key=lambda each: (each.priority, served.get(each.tenant, 0), each.position)
            )
            table.remove(job)
            served[job.tenant] = next(stamps) if fair else 0
            room -= 1
        assert not room or not [job for job in table if job.due_at <= now and job.type in types]
