"""Each limit at its value, one past it and at ten times. The numbers are those of the manual."""

import gzip
import io
import json
import random

import pytest

from jobyard import App, Invalid, JobFailed
from tests.limits import handlers
from tests.limits.handlers import digest, nested, text_of
from tests.limits.routes import KIB, MIB, OR_NATS, compact, job, past, wide

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_the_memory_cap_is_in_force(routes):
    with pytest.raises(JobFailed, match="MemoryError"):
        await (await routes.over_nats.types["hoard"].enqueue(1024 * MIB)).result(30)


@pytest.mark.parametrize(
    ("limit", "value_of", "naming"),
    [
        (256 * KIB, lambda size: text_of(size - len('{"value":""}')), "limit of 256 KiB" + OR_NATS),
        (64, lambda depth: nested(depth - 1), "limit of 64"),
    ],
    ids=["size", "nesting"],
)
async def test_arguments_reach_the_handler_whole_or_are_refused(routes, limit, value_of, naming):
    for route in (*routes.all, routes.task):
        stored = await routes.stored(route, job({"value": value_of(limit)}))
        await routes.yard.wait(stored, "completed", result=digest(value_of(limit)))
        for amount in past(limit):
            await routes.refused(route, job({"value": value_of(amount)}), naming)


@pytest.mark.parametrize("handler", ["give", "give_plain"])
async def test_a_result_comes_back_whole_or_fails_its_own_job(routes, handler):
    give = routes.over_nats.types[handler]
    for measure, limit, naming in (("size", 256 * KIB, "256 KiB"), ("depth", 64, "64")):
        fits, whole = await give.enqueue(**{measure: limit}), handlers.give_plain(None, **{measure: limit})
        assert await fits.result(30) == (await routes.yard.job(fits))["result"] == whole
        for amount in past(limit):
            failed = await routes.yard.wait(await give.enqueue(**{measure: amount}), "failed", result=None)
            assert f"limit of {naming}" in failed["error"]


@pytest.mark.parametrize("handler", ["write", "write_plain"])
async def test_a_log_is_whole_up_to_its_limit_and_then_cut_with_a_note(routes, handler):
    async def log_of(sizes):
        written = await routes.over_nats.types[handler].enqueue(sizes)
        await written.result(30)
        return [line["message"] for line in (await routes.yard.get(f"/jobs/{written.id}/log"))["items"]]

    # Each line counts 32 bytes more than its text.
    size, note = MIB // 32 - 32, "The log is cut here: a job's log holds 1 MiB."
    assert await log_of([size] * 32) == [text_of(size)] * 32
    assert await log_of([size] * 31 + [size + 1]) == [text_of(size)] * 31 + [note]
    assert await log_of([size] * 320) == [text_of(size)] * 32 + [note]
    [line] = await log_of([10 * MIB])
    assert len(line) <= 64_000 and "characters cut" in line


async def test_tenants_and_keys_hold_256_characters_of_any_width(routes):
    chance, yard = random.Random(0), routes.yard
    for route in routes.all:
        texts = {name: wide(chance, 256) for name in ("tenant", "key", "unique", "idempotency_key", "owner")}
        stored = await routes.stored(
            route, job(queue="line", labels={wide(chance, 256): wide(chance, 256)}, **texts)
        )
        shown = {name: texts[name] for name in ("tenant", "key")}
        await yard.wait(stored, "completed", owner=texts["owner"], **shown)
        assert [each["id"] for each in (await yard.get("/jobs", **shown))["items"]] == [stored]
        for name in texts:
            for length in past(256):
                await routes.refused(
                    route, job(queue="line", **{name: wide(chance, length)}), f"{name}: .*256"
                )


@pytest.mark.parametrize(
    ("field", "limit", "value_of"),
    [
        ("labels", 32, lambda count: {str(number): "x" for number in range(count)}),
        ("description", 2_000, lambda length: wide(random.Random(0), length)),
    ],
)
async def test_labels_and_a_description_are_whole_or_refused(routes, field, limit, value_of):
    for route in routes.all:
        stored = await routes.stored(route, job(**{field: value_of(limit)}))
        await routes.yard.wait(stored, "completed", **{field: value_of(limit)})
        for amount in past(limit):
            await routes.refused(
                route, job(**{field: value_of(amount)}), f"{field}.*{limit:,}|{field}.*{limit}"
            )


async def test_a_list_to_notify_holds_50_addresses(routes):
    async def notify(count):
        addresses = [f"ops{number}@example.com" for number in range(count)]
        return await routes.yard.call("PATCH", "/apps/sizes/settings", {"notify": addresses})

    status, answer = await notify(50)
    assert status == 200, answer
    for count in past(50):
        status, problem = await notify(count)
        assert (status, problem["field"], "50" in problem["detail"]) == (422, "notify", True)


async def test_names_hold_64_characters_wherever_they_are_given(routes):
    name, yard = "n" * 64, routes.yard
    app = App(name)
    app.job(name=name, queue=app.queue(name))(handlers.take)
    await yard.register(app)
    server, named = await yard.puppet(app), job(app=name, type=name, queue=name)
    for route in routes.by_name:
        stored = await routes.stored(route, named)
        assert (await server.run()).job_id == stored
        await yard.wait(stored, "completed", app=name, type=name, queue=name)
        for field in ("type", "queue"):
            await routes.refused(route, named | {field: "n" * 65}, f'nearest is "{name}"|1 to 64')
    makers = [
        App,
        app.queue,
        lambda name: app.job(name=name)(handlers.take),
        lambda name: app.task(name=name)(handlers.take),
    ]
    commands = [("queues", "create", name), ("tasks", "create", "--type", name, name)]
    for command in commands:
        await routes.command(*command, "m" * 64)
    for length in past(64):
        for make in makers:
            with pytest.raises(Invalid, match="1 to 64 letters"):
                make("m" * length)
        for command in commands:
            with pytest.raises(Invalid, match="1 to 64 letters"):
                await routes.command(*command, "m" * length)
    for kind, names in (("queues", ["m" * 64, name]), ("tasks", ["m" * 64])):
        assert [each["name"] for each in (await yard.get(f"/apps/{name}/{kind}"))["items"]] == names


def batch(count, size):
    """An array of jobs for tomorrow, with exactly `size` bytes."""
    opening, closing = compact(job({"value": "@"}, delay="1d")).encode().split(b"@")
    each, rest = divmod(size - 1 - count * len(opening + closing + b","), count)
    return b"[%b]" % b",".join(opening + b"x" * (each + (n < rest)) + closing for n in range(count))


async def test_a_batch_a_jobs_dependencies_and_a_page_are_whole_or_refused(routes, capsys):
    """One test, because the jobs of the batches are then depended on and listed."""
    yard, wrapping = routes.yard, len('{"jobs":}')

    async def over_http(jobs):
        await routes.post("/jobs/batch", io.BytesIO(b'{"jobs":%b}' % jobs))

    async def in_chunks(jobs):
        async def chunks():
            yield b'{"jobs":%b}' % jobs

        await routes.post("/jobs/batch", chunks())

    async def gzipped(jobs):
        await routes.post(
            "/jobs/batch", gzip.compress(b'{"jobs":%b}' % jobs, 1), **{"Content-Encoding": "gzip"}
        )

    async def by_sql(jobs):
        await yard.sql("SELECT jobyard.enqueue_many($1)", jobs.decode())

    room = {over_http: 8 * MIB - wrapping, by_sql: 8 * MIB}
    for route, size in room.items():
        jobs = batch(10_000, size)
        last = await routes.stored(route, jobs)
        await routes.admitted()
        stored = "SELECT json_agg(args ORDER BY id) FROM jobyard.all_jobs WHERE id > $1"
        assert json.loads(await yard.sql(stored, last - 10_000)) == [
            each["args"] for each in json.loads(jobs)
        ]
    for route, size in (room | dict.fromkeys((in_chunks, gzipped), room[over_http])).items():
        for amount in past(size):
            await routes.refused(route, batch(400, amount), "limit of .*8 MiB")
    for count in past(10_000):
        for route in room:
            await routes.refused(route, batch(count, 72 * count), "10000")
        await routes.refused(routes.nats_batch, [job()] * count, "10000" + OR_NATS)

    parents = list(range(last - 9_999, last + 1))
    for route in routes.all:
        stored = await routes.stored(route, job(depends_on=parents))
        await routes.admitted()
        assert (await yard.wait(stored, "waiting"))["depends_on"] == parents
        for count in past(10_000):
            await routes.refused(route, job(depends_on=list(range(1, count + 1))), "depends_on: .*10000")

    page = await yard.get("/jobs", limit=1_000, cursor=last + 1)
    assert [each["id"] for each in page["items"]] == parents[:-1_001:-1]
    for rows in past(1_000):
        for path in ("/jobs", f"/jobs/{last}/log", "/tasks", "/audit", "/apps/sizes/queues/line/lanes"):
            status, problem = await yard.call("GET", path, limit=rows)
            assert (status, "1 to 1000" in problem["detail"]) == (400, True), path
    capsys.readouterr()
    await routes.command("jobs", "list", "--limit", 1_001, "--json")
    assert len(json.loads(capsys.readouterr().out)) == 1_001
