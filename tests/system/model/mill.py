"""The app under test. Its settings are plain tables, so that the model starts from the same values."""

from jobyard import App, Context

QUEUES = {
    "ledger": {"block_on_failure": True},
    "accounts": {"block_on_failure": True, "per_tenant": True},
    "letters": {"block_on_failure": False},
    "paced": {"rate_limit": 36_000},
}
LIMITS = {
    "crm": {"rate": "2/200ms", "per_tenant": False},
    "mail": {"rate": "1/200ms", "per_tenant": True},
}
TYPES = {
    "plain": {},
    "post": {"queue": "ledger", "key_field": "account"},
    "export": {"concurrency": 2},
    "report": {"concurrency": 3, "tenant_concurrency": 1},
    "push_contact": {"limit": "crm"},
    "push_deal": {"limit": "crm", "concurrency": 1},
    "send": {"limit": "mail", "on_lost": "retry"},
    "charge": {"on_lost": "fail"},
}
ODD_TEXTS = ("a", "a.b", "*", ">", " a ", "🦆", "it's 100%", "null")


async def handler(ctx: Context, account: str = "") -> None: ...


def declare():
    app = App("mill")
    for name, settings in QUEUES.items():
        app.queue(name, **settings)
    for name, settings in LIMITS.items():
        app.limit(name, **settings)
    for name, settings in TYPES.items():
        app.job(name=name, backoff=0, **settings)(handler)
    return app
