"""Damaged requests, messages and commands meet real services. Each is carried out, or refused with a reason.

What one leaves in the database stays for the next, so a failure is not shrunk.
"""

import asyncio
import json
import secrets
from urllib.parse import quote

import click
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from yarl import URL

from jobyard import App, JobyardError, Unavailable
from jobyard.errors import Invalid, Refused
from jobyard.messages import subjects
from jobyard.messages.codec import decode
from jobyard.messages.flows import Call
from jobyard.messages.leases import Report
from jobyard_cli.main import jobyard
from tests.fuzz.damage import damaged
from tests.fuzz.parsers import CALLS, CIRCLE, COMMANDS, DEBOUNCED, FETCH, READS, TIME, WAITS
from tests.support import shop

LONGEST_URL = 8_000
"""aiohttp refuses one that is a little longer, in plain text."""

# The method, the path, the query and the body. In the path, only a name after a colon is damaged.
REQUESTS = [
    ("POST", "/jobs", {}, DEBOUNCED | {"tenant": "acme"}),
    ("POST", "/jobs/1/signals/:go", {}, {"value": {"a": [1.5, "é"]}}),
    ("GET", "/jobs/:1/steps", {"limit": "5", "cursor": "1"}, None),
    ("GET", "/jobs/:1/signals", {"limit": "5", "cursor": "1"}, None),
    ("POST", "/jobs/:2/retry", {"from_step": "charge", "if_state": "failed"}, None),
    ("POST", "/jobs/:1/retry-children", {"if_calls": "1"}, None),
    ("POST", "/jobs/:1/start", {"if_calls": "1", "if_state": "waiting"}, None),
    ("POST", "/jobs/:1/end-back-off", {"if_state": "waiting"}, None),
    ("PATCH", "/jobs/3", {"if_args": "12"}, {"args": {"value": 7}}),
    ("PATCH", "/jobs/3", {"if_priority": "50"}, {"priority": 50}),
    ("POST", "/jobs/bulk", {}, {"action": "start", "filter": {"parent": 1, "before": TIME}, "as_of": TIME}),
    (
        "GET",
        "/jobs/count",
        {"parent": "1", "after": TIME, "error_group": "0af7", "undo_failed": "true"},
        None,
    ),
    ("GET", "/apps/:shop/backlog/forecast", {"more_slots": "100"}, None),
    ("GET", "/totals", {"app": "shop", "system": "true"}, None),
    ("GET", "/figures", {"type": "echo", "tenant": "acme", "hours": "24"}, None),
    ("GET", "/figures/types", {"q": "ec", "cursor": "shop/add"}, None),
    ("GET", "/figures/tenants", {"q": "ac", "cursor": "12/acme"}, None),
    ("GET", "/errors", {"type": "echo", "tenant": "acme", "cursor": "1"}, None),
    ("GET", "/errors/:0af7", {"hours": "24"}, None),
    ("GET", "/audit", {"q": "#57"}, None),
    ("GET", "/subscribers", {"cursor": "a"}, None),
    ("DELETE", "/subscribers/:billing", {}, None),
    ("GET", "/apps/:shop/tenants", {"cursor": "a"}, None),
    ("GET", "/apps/:shop/tenant", {"tenant": "acme"}, None),
    ("POST", "/apps/shop/tenant/pause", {"tenant": "acme"}, {"for": "1h", "note": "moving"}),
    ("POST", "/apps/shop/tenant/resume", {"tenant": "acme"}, None),
    ("DELETE", "/tenant", {"tenant": "globex", "app": "shop", "dry_run": "false"}, None),
    ("PATCH", "/apps/shop/settings", {"tenant": "acme"}, {"tenant_max_waiting": 10000}),
    ("PATCH", "/apps/shop/types/:echo/settings", {"tenant": "acme"}, {"tenant_concurrency": 2}),
    ("PATCH", "/apps/shop/types/echo/settings", {}, {"limit": ["crm"], "events": "all"}),
    ("PATCH", "/apps/shop/limits/:crm/settings", {"tenant": "acme"}, {"rate": "100/1m", "concurrency": 10}),
    ("PATCH", "/apps/shop/limits/crm/settings", {}, {"key_field": "value"}),
    ("DELETE", "/apps/shop/limits/:crm/settings", {"tenant": "acme"}, None),
    ("PATCH", "/apps/shop/queues/ledger/lanes", {"key": "a", "tenant": "acme"}, {"rate_limit": 5}),
]

# Only a word after a colon is damaged.
COMMAND_LINES = [
    'jobs signal :1 :go --value :{"a":[1.5]}',
    "jobs steps :1",
    "jobs retry :2 --from-step :charge --if-state :failed -y",
    "jobs retry-children :1",
    "jobs start --parent :1 --before :2030-01-31T09:00Z --as-of :2030-01-31T09:00:00Z",
    "jobs end-back-off :1",
    'jobs edit :3 --args :{"value":7}',
    "jobs edit 3 --remove :value",
    "jobs count --after :2h --error-group :0af7",
    'enqueue shop echo --options :{"unique":"a","debounce":"1s","max_delay":"1m"}',
    "tenants list :shop",
    "tenants show :shop :acme",
    "tenants pause shop :acme --for :1h --note :moving --if-revision :1",
    "tenants resume shop :acme",
    "tenants delete :globex --app :shop --dry-run",
    "apps set shop :tenant_max_waiting=10000 --tenant :acme",
    "limits set shop :crm :rate=100/1m :concurrency=10 --tenant :acme",
    "limits restore shop :crm --tenant :acme",
    "subscribers forget :billing",
    "errors list --type :echo --past :2h --limit :5",
    "errors show :0af7 --tenant :acme",
    "errors retry :0af7 --dry-run",
    "figures tenants -q :ac --past :7d",
    "figures show --app :shop --type :echo --tenant :acme",
    "audit -q :#57",
]


@st.composite
def one_damaged(draw, samples):
    """Of one of these lists of texts, the list's place, and the texts of which one is damaged."""
    number = draw(st.sampled_from(range(len(samples))))
    texts = list(samples[number])
    place = draw(st.sampled_from(range(len(texts))))
    texts[place] = draw(damaged(texts[place]))
    return number, texts


def open_words(words):
    return [word[1:] for word in words if word.startswith(":")]


def filled(words, texts):
    return [texts.pop(0) if word.startswith(":") else word for word in words]


async def for_each(samples, check):
    """`check` gets a sample's place and its texts, and returns whether they were refused as malformed."""
    loop = asyncio.get_running_loop()
    assert [texts for number, texts in enumerate(samples) if await check(number, list(texts))] == []

    @settings(phases=[Phase.generate], report_multiple_bugs=False)
    @given(one_damaged(samples))
    def run(drawn):
        asyncio.run_coroutine_threadsafe(check(drawn[0], list(drawn[1])), loop).result()

    await asyncio.to_thread(run)


async def test_no_damaged_input_makes_a_service_or_a_command_fail(yard, caplog, capsys):
    """One test, so that all share one installation."""
    app = App("shop", version="2")
    app.queue("ledger", per_tenant=True)
    echo = app.job(name="echo", limit=app.limit("crm", concurrency=10, per_tenant=True))(shop.echo.handler)
    await yard.register(app)
    server = await yard.puppet(app)
    jobs = [await echo.options(tenant="acme", delay=delay).enqueue() for delay in ("1d", "0", "1d")]
    assert [job.id for job in jobs] == [1, 2, 3]
    lease = await server.take()
    await server.offer(reports=[Report(lease.job_id, lease.token, call=Call(0, "step", "charge"))])
    await server.finish(lease, kind="fail", error="declined")
    await yard.count()

    async def fuzz(samples, send):
        async def check(number, texts):
            is_malformed = await send(number, texts)
            assert not [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
            return is_malformed

        await for_each(samples, check)

    async def request(number, texts):
        method, path, query, body = REQUESTS[number]
        data = texts.pop().encode() if body else None
        path = "/".join(quote(each, safe="") for each in filled(path.split("/"), texts))
        query = "&".join(f"{name}={quote(text, safe='')}" for name, text in zip(query, texts, strict=True))
        url = URL(f"http://127.0.0.1:{yard.port}/api/v1{path}?{query}", encoded=True)
        headers = {"Authorization": f"Bearer {yard.token}"}
        async with yard.http.request(method, url, data=data, headers=headers) as answer:
            text = await answer.text()
            if answer.status != 400 or len(path + query) < LONGEST_URL:
                assert answer.status < 300 or (answer.status < 500 and json.loads(text)["detail"]), text
            return answer.status in (400, 405, 422)

    async def message(number, texts):
        (subject, _), [text] = messages[number], texts
        try:
            text = text.replace('"key": "k"', f'"key": "{secrets.token_hex(8)}"')
            await yard.bus.request(subject, text.encode(), object)
        except Refused as refusal:
            assert not isinstance(refusal, Unavailable), refusal
            return isinstance(refusal, Invalid)
        return False

    async def durable_call(_, texts):
        """One that cannot be read spoils its whole offer, which the parsers' tests see to."""
        try:
            call = decode(texts[0].encode(), Call)
        except Invalid:
            return True
        flow = await app.types["echo"].enqueue()
        while (lease := await server.take()).job_id != flow.id:
            await server.finish(lease)
        await server.offer(reports=[Report(flow.id, lease.token, call=call)])
        await server.finish(lease, kind="wait")
        await yard.get(f"/jobs/{flow.id}/steps")
        await yard.get(f"/jobs/{flow.id}/explain")
        assert (await yard.call("POST", f"/jobs/{flow.id}/signals/go", {"value": 1}))[0] < 500
        assert (await yard.call("POST", f"/jobs/{flow.id}/cancel"))[0] < 500
        return False

    async def command(number, texts):
        words = filled(COMMAND_LINES[number].split(), texts)
        # No argument can hold NUL. Bytes that are not UTF-8 come as lone surrogates.
        words = [word.replace("\0", "\udcff") for word in words]
        try:
            await asyncio.to_thread(jobyard.main, words, standalone_mode=False)
        except (JobyardError, click.ClickException) as refusal:
            assert not isinstance(refusal, Unavailable), refusal
            return isinstance(refusal, Invalid | click.UsageError)
        finally:
            capsys.readouterr()
        return False

    messages = [
        *((subjects.client("shop", "command"), each) for each in COMMANDS),
        *((subjects.client("shop", "flow"), each) for each in READS),
        (subjects.scheduler("shop", "command"), CIRCLE),
        (subjects.client("shop", "waits"), WAITS | {"server_id": server.server.id}),
        (subjects.client("shop", "count"), {"parent": 1, "after": TIME, "error_group": "0af7"}),
        (subjects.client("shop", "jobs"), {"label": ["a=b"], "cursor": 7, "limit": 5}),
        (subjects.client("shop", "retriable"), {"filter": {"q": "a"}, "as_of": TIME, "after": [1, 2, 3]}),
        (subjects.subscriber("billing", "shop"), FETCH | {"most": 0}),
    ]
    open_parts = [
        [*open_words(path.split("/")), *query.values(), *([json.dumps(body)] if body else ())]
        for _, path, query, body in REQUESTS
    ]
    assert await request(REQUESTS.index(("GET", "/audit", {"q": "#57"}, None)), ["a" * 9000])
    assert await command(COMMAND_LINES.index("audit -q :#57"), ["a" * 9000])
    await fuzz([[json.dumps(each)] for each in CALLS], durable_call)
    await fuzz([[json.dumps(each)] for _, each in messages], message)
    await fuzz(open_parts, request)
    await fuzz([open_words(line.split()) for line in COMMAND_LINES], command)
