import asyncio
import json
import socket
from contextlib import asynccontextmanager

from jobyard.messages.events import STREAM
from jobyard_overview import streams
from tests.support import shop
from tests.support.event_log import expire_all, lose_events_after
from tests.support.waiting import until
from tests.support.yard import ADMIN_TOKEN


class Events:
    def __init__(self, response):
        self._response, self.last_id, self.names = response, None, []

    async def frame(self):
        """None at the end of the stream."""
        block = await asyncio.wait_for(self._response.content.readuntil(b"\n\n"), 20)
        fields = dict(line.partition(": ")[::2] for line in block.decode().split("\n") if line)
        self.last_id = fields.get("id", self.last_id)
        self.names += filter(None, [fields.get("event")])
        return fields if block else None

    async def until(self, job, name="queued"):
        """The type and subject of each event up to that one."""
        seen = []
        while (f"job.{name}", str(getattr(job, "id", job))) not in seen:
            if "data" in (frame := await self.frame()) and "event" not in frame:
                event = json.loads(frame["data"])
                seen.append((event["type"].removeprefix("jobyard."), event["subject"]))
        return seen

    async def end(self):
        async with asyncio.timeout(20):
            while await self.frame() is not None:
                pass


@asynccontextmanager
async def listening(yard, token=ADMIN_TOKEN, after="", **query):
    headers = {"Authorization": f"Bearer {token}", "Last-Event-ID": after}
    url = f"http://127.0.0.1:{yard.port}/api/v1/events"
    async with yard.http.get(url, params=query, headers=headers) as response:
        assert (response.status, response.content_type) == (200, "text/event-stream")
        events = Events(response)
        await events.frame()
        yield events


async def make_token(yard, role, **limits):
    return (await yard.ok("POST", "/tokens", {"name": f"a {role}", "role": role, **limits}))["token"]


async def test_the_stream_starts_now_is_filtered_and_resumes_from_the_last_id(yard):
    wanted = {"app": "shop", "type": "echo", "tenant": "a\nb", "event": "queued,canceled"}
    await shop.echo.options(tenant="a\nb").enqueue()
    await yard.events()
    async with listening(yard, **wanted) as events:
        await shop.add.options(tenant="a\nb").enqueue(1)
        await shop.echo.enqueue()
        first = await shop.echo.options(tenant="a\nb").enqueue()
        assert await events.until(first) == [("job.queued", str(first.id))]
    await (await yard.puppet()).drain()
    await shop.app.enqueue_many(shop.echo.options(tenant="a\nb").prepare() for _ in range(500))
    last = await shop.echo.options(tenant="a\nb").enqueue()
    await last.cancel()
    async with listening(yard, after=events.last_id, **wanted) as events:
        queued = [("job.queued", str(job_id)) for job_id in range(last.id - 500, last.id + 1)]
        assert await events.until(last, "canceled") == [*queued, ("job.canceled", str(last.id))]
    assert events.names == []


async def test_a_reader_is_told_only_of_events_that_are_past_their_retention(yard):
    await shop.echo.enqueue()
    await expire_all(yard)
    job = await shop.echo.enqueue()
    await yard.events()
    await (await yard.bus.client()).jetstream().purge_stream(STREAM)
    for after, names in [("0", ["expired"]), ("999999", ["expired"]), ("1", [])]:
        async with listening(yard, after=after) as events:
            assert (await events.until(job), events.names) == ([("job.queued", str(job.id))], names)


async def test_a_reader_misses_nothing_when_a_failover_gives_out_its_position_again(yard):
    kept = await shop.echo.enqueue()
    await yard.events()
    async with listening(yard, after="0") as events:
        await events.until(kept)
        await events.until(await shop.echo.enqueue())
    await lose_events_after(yard, 1)
    later = [await shop.echo.enqueue() for _ in range(3)]
    await yard.events()
    async with listening(yard, after=events.last_id) as events:
        assert await events.until(later[-1]) == [("job.queued", str(job.id)) for job in later]


async def test_the_stream_holds_only_what_the_token_may_see(yard):
    tokens = {
        "user": await make_token(yard, "user"),
        "viewer": await make_token(yard, "viewer"),
        "tenant": await make_token(yard, "admin", tenants=["acme"]),
        "admin": ADMIN_TOKEN,
    }
    await yard.events()
    async with listening(yard) as start:
        pass
    await yard.override("types/echo", attempts=2)
    hidden, theirs = await shop.vacuum.enqueue(), await shop.echo.options(tenant="other").enqueue()
    app, _ = await yard.with_task(every="1h")
    [run] = await until(yard.runs)
    own = await yard.ok("POST", "/jobs", {"app": "shop", "type": "echo"}, token=tokens["user"])
    await yard.events()
    last = await yard.ok(
        "POST", "/jobs", {"app": "shop", "type": "echo", "tenant": "acme"}, token=tokens["user"]
    )
    seen = {}
    for name, token in tokens.items():
        async with listening(yard, token, after=start.last_id) as events:
            seen[name] = {subject for _, subject in await events.until(last["id"])}
    ids = {name: str(job_id) for name, job_id in {"own": own["id"], "last": last["id"]}.items()}
    assert seen["tenant"] == {ids["last"]}
    assert seen["user"] == {ids["own"], ids["last"]}
    assert seen["viewer"] == seen["user"] | {str(theirs.id), str(run["id"]), "sync"}
    assert seen["admin"] == seen["viewer"] | {"echo", str(hidden.id)}
    limited = await make_token(yard, "operator", apps=[app.name])
    assert (await yard.call("GET", "/events", token=limited, app="shop"))[0] == 404
    async with listening(yard, limited, after=start.last_id) as events:
        assert {subject for _, subject in await events.until(run["id"])} <= {str(run["id"]), "sync"}


async def test_the_stream_outlasts_nats_and_ends_with_its_token_and_with_the_service(yard):
    async with listening(yard, await make_token(yard, "viewer")) as events:
        await yard.ok("DELETE", "/tokens/a viewer")
        await events.end()
    async with listening(yard) as events:
        await asyncio.to_thread(yard.nats.stop)
        await events.until(await yard.sql("SELECT jobyard.enqueue('shop', 'echo')"))
        await yard.api.stop()
        await events.end()


async def test_a_reader_that_stalls_is_dropped(yard, monkeypatch):
    monkeypatch.setattr(streams, "STALL_SECONDS", 0.2)
    labels = {str(number): "x" * 250 for number in range(20)}
    await shop.app.enqueue_many(shop.echo.options(labels=labels).prepare() for _ in range(2000))
    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.connect(("127.0.0.1", yard.port))
        headers = f"Host: x\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\nLast-Event-ID: 0"
        reader.sendall(f"GET /api/v1/events HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        await until(is_served)
        await until(lambda: not is_served())


def is_served():
    return any("stream_events" in str(frame) for task in asyncio.all_tasks() for frame in frames_of(task))


def frames_of(task):
    awaited = task.get_coro()
    while awaited := getattr(awaited, "cr_await", None):
        yield awaited


async def test_a_bad_filter_or_id_is_refused(yard):
    assert 'the nearest is "failed"' in (await yard.call("GET", "/events", event="faild"))[1]["detail"]
    assert (await yard.call("GET", "/events", app="a.>"))[0] == 400
    assert (await yard.call("GET", "/events", headers={"Last-Event-ID": "x"}))[0] == 400


async def test_a_tasks_past_stays_with_those_who_could_see_it_then(yard):
    tasks, secret = "/apps/shop/tasks", {"content": {"name": "Layoffs"}}
    acme = (await yard.ok("POST", "/tokens", {"name": "acme", "role": "admin", "tenants": ["acme"]}))["token"]
    other, user, viewer = [
        await make_token(yard, role, tenants=["b"]) for role in ("admin", "user", "viewer")
    ]

    async def make_and_run(name, token, **fields):
        await yard.ok("POST", tasks, {"name": name, "type": "echo", **fields}, token=token)
        return (await yard.ok("POST", f"{tasks}/{name}/run", token=token))["id"]

    async def seen_by(token):
        async with listening(yard, token, after="0") as events:
            return await events.until(last)

    await make_and_run("payroll", acme, **secret)
    await yard.ok("DELETE", f"{tasks}/payroll")
    await make_and_run("moved", acme, **secret)
    await yard.ok("PATCH", f"{tasks}/moved", {"tenant": "b", "content": None})
    hidden = await make_and_run("payroll", other, system=True)
    await yard.ok("DELETE", f"{tasks}/payroll")
    last = await make_and_run("payroll", user)
    saved, due = ("settings.changed", "payroll"), ("task.due", "payroll")
    assert await seen_by(user) == await seen_by(viewer) == [due, ("job.queued", str(last))]
    seen = await seen_by(other)
    assert [each for each in seen if not each[1].isdigit()] == [saved, due, saved, saved, due]
    assert {subject for _, subject in seen if subject.isdigit()} == {str(hidden), str(last)}
    audited = [str(await yard.get("/audit", token=token)) for token in (acme, other)]
    assert ["Layoffs" in each for each in audited] == [True, False]
    runs = (await yard.get("/jobs", token=other, task="payroll", system="true"))["items"]
    assert [run["id"] for run in runs] == [last]


async def test_only_admins_hear_that_a_system_job_blocks_its_lane(yard):
    viewer = await make_token(yard, "viewer")
    await yard.override("types/post", system=True)
    await shop.post.enqueue("a")
    await (await yard.puppet()).run("fail")
    await yard.override("types/post", system=None)
    last = await shop.echo.enqueue()
    async with listening(yard, after="0") as events:
        assert "queue.blocked" in dict(await events.until(last))
    async with listening(yard, viewer, after="0") as events:
        assert await events.until(last) == [("job.queued", str(last.id))]
