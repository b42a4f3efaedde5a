"""A busy day at a made-up billing service, with a job waiting for each of the causes."""

import math
import random
from datetime import UTC, datetime, timedelta

from msgspec import Raw

from jobyard import App, Context
from jobyard.messages.leases import LogLine, Report

TRACEBACK = """Traceback (most recent call last):
  File "billing/invoices.py", line 48, in send_invoice
    await mailer.send(invoice.recipient, pdf)
  File "billing/mailer.py", line 21, in send
    raise ConnectionError("the mail relay refused the connection")
ConnectionError: the mail relay refused the connection
"""


async def work(ctx: Context, order_id: int = 0, account: str = "", language: str = "en") -> None: ...


def billing_app():
    app = App("billing", version="2.14.0")
    ledger, crm = app.queue("ledger", block_on_failure=True), app.limit("crm", rate="1/1h")
    app.queue("webhooks", rate_limit=3600)
    for name, settings in {
        "send_invoice": {"attempts": 5, "backoff": "4m", "timeout": "10m"},
        "charge_card": {"attempts": 2, "backoff": 0, "priority": "high"},
        "render_report": {"slots": 2, "priority": "low"},
        "import_orders": {"concurrency": 1},
        "post_entry": {"queue": ledger, "key_field": "account"},
        "sync_contact": {"limit": crm},
        "send_reminder": {},
        "pay_out": {"on_lost": "hold"},
        "forecast_revenue": {"slots": 32},
    }.items():
        app.job(name=name, **settings)(work)
    for name, title, settings in (
        ("close_day", "Close the day's books", {"cron": "30 23 * * *", "timezone": "Europe/Berlin"}),
        ("exchange_rates", "Fetch exchange rates", {"cron": "0 6 1 * *", "attempts": 1, "suspend_after": 2}),
        ("statements", "Mail statements", {"after": "close_day", "description": "One for each account."}),
        ("purge_drafts", "Purge old drafts", {"cron": "@weekly", "group": "maintenance"}),
        ("reindex", "Rebuild the search index", {"every": "6h", "group": "maintenance", "enabled": False}),
    ):
        app.task(name=name, title=title, **settings)(work)
    return app


class Scene:
    """`jobs` names the ids: by state, and waiting jobs by their cause."""

    def __init__(self, yard):
        self.yard, self.app, self.jobs = yard, billing_app(), {}

    async def build(self):
        await self.yard.shorten_lease(3600)
        await self.yard.register(self.app)
        self.token = await self._token("checkout", "operator", apps=["billing"])
        self.servers = [
            await self.yard.puppet(self.app, name=f"billing-7f9c-{name}", slots=4, cpus=2, cpu_load=load)
            for name, load in (("k2x8p", 0.62), ("w5m4d", 0.47))
        ]
        await self._endings()
        await self._running()
        await self._waiting()
        await self._past_day()
        await self.yard.count()
        self.error = (await self.yard.get("/errors", type="send_invoice"))["items"][0]["id"]
        return self

    async def _token(self, name, role, **limits):
        return (await self.yard.ok("POST", "/tokens", {"name": name, "role": role, **limits}))["token"]

    async def _add(self, type, description, name=None, **options):
        job = {"app": "billing", "type": type, "description": description, "tenant": "acme", **options}
        job_id = (await self.yard.ok("POST", "/jobs", job, token=self.token))["id"]
        self.jobs[name] = job_id
        return job_id

    async def _endings(self):
        server, yard = self.servers[0], self.yard
        for task, kind in [
            ("close_day", "completed"),
            (None, "completed"),
            *[("exchange_rates", "fail")] * 2,
        ]:
            if task:
                await yard.ok("POST", f"/apps/billing/tasks/{task}/run")
            await server.run(kind, **{"error": "HTTP 503 from the rates feed"} if kind == "fail" else {})
        content = {"name": "Order 88412", "link": "https://shop.example/orders/88412", "project": "Web shop"}
        args = {"order_id": 2**63 + 1, "language": "de"}
        await self._add(
            "charge_card", "Order 88412", "completed", args=args, content=content, labels={"region": "eu"}
        )
        await server.run("error", error="TimeoutError: the gateway did not answer", traceback=TRACEBACK)
        lease = await server.take()
        lines = [("INFO", "authorising 129.00 EUR"), ("WARNING", "the gateway is slow"), ("INFO", "captured")]
        log = [
            LogLine(100 * n, datetime.now(UTC), level, "billing", text)
            for n, (level, text) in enumerate(lines)
        ]
        await server.offer(reports=[Report(lease.job_id, lease.token, lines=log)])
        await server.finish(lease, result=Raw(b'{"charge":"ch_3N9x","cents":12900}'))
        await self._add("charge_card", "Order 88417", "failed", tenant="globex")
        await server.run("fail", error="Fail: the card was declined")
        await self._add("post_entry", "Refund 2291", "blocking", args={"account": "4100-eur"})
        await server.run("error", error="ValueError: the entry does not balance", traceback=TRACEBACK)
        await self._add("send_invoice", "Invoice 10421", "retry", args={"order_id": 10421})
        await server.run("error", error=TRACEBACK.splitlines()[-1], traceback=TRACEBACK)
        await self._add("send_invoice", "Invoice 10399", "canceled")
        await yard.ok("POST", f"/jobs/{self.jobs['canceled']}/cancel", {"note": "Sent by post"})
        await self._add("sync_contact", "Account 5120")
        await server.run()
        lost = await yard.puppet(self.app, name="billing-7f9c-q7t2n", slots=4, cpus=2)
        await self._add("pay_out", "Weekly payout", "unknown", tenant="initech")
        await lost.take()
        await lost.crash()
        await yard.wait(self.jobs["unknown"], "waiting", reason="unknown")

    async def _running(self):
        for server, type, description, fraction, message, options in (
            (0, "render_report", "Quarterly revenue", 0.72, "page 36 of 50", {"owner": "finance"}),
            (0, "import_orders", "Marketplace export", 0.38, "4,560 of 12,000 rows", {"tenant": "globex"}),
            (0, "post_entry", "Payment 7731", 0.5, "posting", {"args": {"account": "1200-usd"}}),
            (1, "render_report", "Tax summary", 0.15, "reading the ledger", {"owner": "finance"}),
            (1, "send_invoice", "Invoice 10433", 0.9, "sending", {}),
            (1, "send_invoice", "Invoice 10434", None, None, {}),
        ):
            await self._add(type, description, "running", **options)
            server = self.servers[server]
            [lease] = await server.claim(2)
            await server.offer(reports=[Report(lease.job_id, lease.token, fraction, message, active=True)])

    async def _waiting(self):
        for number in (10435, 10436):
            await self._add("send_invoice", f"Invoice {number}", "no_slot")
        await self._add("import_orders", "Retail export", "concurrency_limit")
        await self._add("sync_contact", "Account 5121", "rate_limit")
        await self._add("post_entry", "Payment 7732", "queue", args={"account": "1200-usd"})
        await self._add("post_entry", "Payment 7740", "blocked", args={"account": "4100-eur"})
        await self._add("send_invoice", "Credit note 311", "dependency", depends_on=[self.jobs["blocked"]])
        await self._add("send_invoice", "Renewal 2207", "scheduled", delay="3h")
        await self._add("forecast_revenue", "Next quarter", "no_server")
        await self.yard.ok("POST", "/apps/billing/types/send_reminder/pause", {"note": "New wording"})
        await self._add("send_reminder", "Invoice 10107", "paused")
        await self.yard.ok("PATCH", "/apps/billing/types/send_invoice/settings", {"attempts": 8})

    async def _past_day(self):
        """What no test can wait for: a day's totals, and averages of minutes."""
        connection, dice, rows = await self.yard.connect(), random.Random(7), []
        for ago in range(1, 24 * 60):
            load = 1.2 + math.cos(ago / 229 - 0.9) + 1.3 * math.exp(-(((ago - 420) / 30) ** 2))
            jobs = round(40 * load * dice.uniform(0.5, 1.5))
            failed = dice.randrange(9 if 400 < ago < 450 else 1 + (ago % 37 == 0))
            waited = jobs * (0.4 + load**2 * dice.uniform(0.1, 1))
            rows.append((timedelta(minutes=ago), jobs, waited, failed, int(ago % 97 == 0)))
        await connection.executemany(
            """INSERT INTO jobyard.totals
                (tenant, minute, app, system, started, queue_seconds, completed, failed, canceled)
            VALUES ('', date_trunc('minute', now()) - $1::interval, 'billing', false, $2, $3, $2, $4, $5)
            ON CONFLICT DO NOTHING""",
            rows,
        )
        await connection.executemany(
            """WITH measured AS (DELETE FROM jobyard.averages WHERE app = 'billing' AND name = $1)
            INSERT INTO jobyard.averages VALUES ('billing', $1, $2, $3, now())""",
            [
                ("send_invoice", 25, 40),
                ("render_report", 30, 300),
                ("import_orders", 60, 480),
                ("post_entry", 20, 50),
            ],
        )

    def pages(self):
        return [
            "/",
            "/jobs",
            "/jobs?state=waiting&tenant=acme&hours=4",
            *(f"/jobs/{job_id}" for name, job_id in self.jobs.items() if name),
            f"/jobs/{self.jobs['completed']}/log",
            "/errors",
            f"/errors/{self.error}",
            "/types",
            "/apps/billing/types/charge_card",
            "/tenants",
            "/tenant?name=acme",
            "/tasks",
            "/apps/billing/tasks/exchange_rates",
            "/apps/billing/tasks/close_day/settings",
            "/apps/billing/new-task",
            "/queues",
            "/apps/billing/queues/ledger",
            "/apps/billing/queues/ledger/lane?key=4100-eur",
            "/apps",
            "/apps/billing",
            "/apps/billing/settings",
            "/apps/billing/types/send_invoice/settings",
            "/apps/billing/queues/ledger/settings",
            "/apps/billing/limits/crm/settings",
            "/tokens",
            "/audit",
        ]
