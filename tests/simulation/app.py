"""The app that the state machine runs. It has a type or a queue for each rule."""

from datetime import timedelta

from jobyard import App, Context

STARTS, PERIOD = 2, timedelta(seconds=5)
"""Of every shared limit that has a rate."""
PACE = timedelta(seconds=2)
"""Between the starts of a lane in the queue `paced`."""

SLOTS = {"poller": 0, "wide": 2, "wide_metered": 2, "elastic": "auto"}
NOT_REPEATED = {"careful": "fail", "guarded": "hold"}
RATE = f"{STARTS}/{PERIOD.seconds}s"
SHARED = {
    "shared": {"rate": RATE},
    "apart": {"rate": RATE, "per_tenant": True},
    "pool": {"concurrency": 2},
    "seats": {"concurrency": 1, "per_tenant": True},
    "hosts": {"rate": RATE, "concurrency": 1, "key_field": "host"},
}
LIMITS = {
    "metered": ["shared"],
    "also_metered": ["shared", "pool"],
    "wide_metered": ["shared"],
    "metered_apart": ["apart"],
    "seated": ["seats", "pool"],
    "crawl": ["hosts", "seats"],
}
CONCURRENCY = {"few": {"concurrency": 2, "tenant_concurrency": 1}}
TYPES = ["plain", *CONCURRENCY, *NOT_REPEATED, *(LIMITS | SLOTS)]
QUEUES = {
    "strict": {"block_on_failure": True},
    "lenient": {},
    "paced": {"rate_limit": timedelta(hours=1) // PACE},
    "split": {"block_on_failure": True, "per_tenant": True},
}
TASKS = {
    "tick": {"every": "10s", "run_timeout": "8s", "auto_pause": True, "min_runs": 2, "error_pause": "20s"},
    "follower": {"after": "tick", "queue": "strict", "suspend_after": 2},
    "minutely": {"cron": "* * * * *", "on_lost": "hold"},
}


async def handler(ctx: Context, n: int = 0, host: str = "") -> None: ...


def make_app(has_gates=True):
    """An app without gates takes a shorter way through a claim."""
    app = App("yard", notify=["operator@example.com"])
    for name, settings in SHARED.items():
        app.limit(name, **settings if has_gates else {})
    for name, settings in QUEUES.items():
        app.queue(name, **settings)
    for name in TYPES:
        settings = {"slots": SLOTS.get(name, 1), "on_lost": NOT_REPEATED.get(name, "retry")}
        settings |= CONCURRENCY.get(name, {}) if has_gates else {}
        settings |= {"limit": LIMITS[name]} if name in LIMITS else {}
        app.job(name=name, attempts=2, backoff="2s", retention="30s", **settings)(handler)
    for name, settings in TASKS.items():
        app.task(name=name, **settings)(handler)
    return app
