"""What the clients send: batches with some of every kind of job, drawn from a seed."""

from datetime import UTC, datetime, timedelta

from tests.chaos.orders import draw_order

BATCH_JOBS = 50
TO_CANCEL = "to cancel"
MIDDLE_OF_THE_LANE = 9
"""The place in a batch between its second and third entry. No ref crosses it."""

DEBOUNCE_SECONDS, MAX_DELAY_SECONDS = 0.2, 0.6

_LANES = 12


def job(type_name, args=None, **options):
    return {"app": "chaos", "type": type_name, "args": args or {}, **options}


def edit(document, version):
    waits = {"debounce": f"{DEBOUNCE_SECONDS}s", "max_delay": f"{MAX_DELAY_SECONDS}s"}
    return job("reindex", {"version": version}, unique=document, **waits)


def draw_rush(rng):
    """Enough to fill all slots a few times over. The charges among them must not be held ahead."""
    seconds = {"seconds": 0.08}
    return [
        job("invoice", {"order": draw_order(rng, small=True)} | seconds)
        if place % 20
        else job("charge", seconds)
        for place in range(400)
    ]


def draw_batch(rng, with_flows):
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
        job("print_invoice", {"order": draw_order(rng)}),
        *(job("invoice", {"order": draw_order(rng)} | sleeping(0.02)) for _ in range(6)),
    ]
    # In bursts, so that the limits have something to hold back and yet keep up.
    if rng.random() < 0.2:
        jobs += [job("limited", sleeping(0.03)) for _ in range(5)]
    if rng.random() < 0.04:
        jobs += [job("metered") for _ in range(25)]
    if rng.random() < 0.5 and with_flows:
        to_cancel = {"description": TO_CANCEL} if rng.random() < 0.3 else {}
        jobs.append(job("saga", {"for_good": rng.random() < 0.3}, **to_cancel))
    tenants = rng.choices(["acme", "globex", "initech"], k=BATCH_JOBS - len(jobs))
    return jobs + [job("plain", sleeping(0.02), tenant=tenant) for tenant in tenants]
