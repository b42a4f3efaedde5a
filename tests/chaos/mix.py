"""What the clients send: batches with some of every kind of job, drawn from a seed."""

from datetime import UTC, datetime, timedelta

BATCH_JOBS = 50
TO_CANCEL = "to cancel"
MIDDLE_OF_THE_LANE = 9
"""The place in a batch between its second and third entry. No ref crosses it."""

_LANES = 12


def job(type_name, args=None, **options):
    return {"app": "chaos", "type": type_name, "args": args or {}, **options}


def draw_batch(rng):
    def sleeping(most):
        return {"seconds": round(rng.uniform(0, most), 3)}

    in_a_moment = (datetime.now(UTC) + timedelta(seconds=rng.uniform(0.1, 1.5))).isoformat()
    lane = f"account-{rng.randrange(_LANES)}"
    jobs = [
        job("plain", sleeping(0.05), ref="left"),
        job("flaky", {"for_good": rng.random() < 0.3}, ref="right"),
        job("plain", depends_on=["left", "right"], ref="join"),
        job("plain", depends_on=["join"]),
        job("plain", run_at=in_a_moment),
        job("plain", sleeping(1), description=TO_CANCEL, **rng.choice([{}, {"run_at": in_a_moment}])),
        job("charge", sleeping(0.5)),
        *(job("entry", sleeping(0.01), key=lane) for _ in range(4)),
    ]
    # In bursts, so that the limits have something to hold back and yet keep up.
    if rng.random() < 0.2:
        jobs += [job("limited", sleeping(0.03)) for _ in range(5)]
    if rng.random() < 0.06:
        jobs += [job("metered") for _ in range(25)]
    if rng.random() < 0.5:
        to_cancel = {"description": TO_CANCEL} if rng.random() < 0.3 else {}
        jobs.append(job("saga", {"for_good": rng.random() < 0.3}, **to_cancel))
    tenants = rng.choices(["acme", "globex", "initech"], k=BATCH_JOBS - len(jobs))
    return jobs + [job("plain", sleeping(0.02), tenant=tenant) for tenant in tenants]
