import subprocess
import sys
from contextlib import nullcontext
from datetime import datetime, timedelta
from functools import partial, wraps

import pytest

from jobyard import App, Context, Invalid, Snooze
from jobyard_executor.handlers.calls import lifespan_of


async def handler(ctx): ...


@pytest.mark.skipif(sys.version_info < (3, 14), reason="earlier versions evaluate annotations at once")
async def test_hooks_and_codecs_may_be_annotated_with_names_that_only_a_type_checker_imports():
    def on_failure(ctx, error: OnlyForTypeCheckers, final): ...  # noqa: F821

    def lifespan(app: OnlyForTypeCheckers):  # noqa: F821
        return nullcontext(app.name)

    def encode(number: OnlyForTypeCheckers) -> str:  # noqa: F821
        return str(number)

    app = App("a", on_failure=on_failure, lifespan=lifespan, codecs={complex: (encode, complex)})

    @app.job
    async def rotate(ctx, by: complex): ...

    assert b'"by":"1j"' in rotate.prepare(1j).json
    async with lifespan_of(app, None) as state:
        assert state == "a"


def generator(ctx):
    yield


class AsyncGenerator:
    async def __call__(self, ctx):
        yield


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda app: App("my shop"), "1 to 64 letters"),
        (lambda app: App("shop\n"), "1 to 64 letters"),
        (lambda app: app.job(name="x" * 65)(handler), "1 to 64 letters"),
        (lambda app: app.job(atempts=3)(handler), 'unknown setting "atempts": the nearest is "attempts"'),
        (lambda app: app.job(attempts=0)(handler), "type handler: attempts: give a whole number from 1"),
        (lambda app: app.job(timeout=30)(handler), 'timeout: "30" is ambiguous'),
        (lambda app: app.job(name="a")(lambda: None), "takes the context first"),
        (lambda app: app.job(name="a")(lambda ctx, *rest: None), "stored by name"),
        (lambda app: [app.job(handler), app.job(handler)], 'named "handler" already'),
        (lambda app: app.job(generator), "generator is a generator, so calling it would not run it"),
        (lambda app: app.task(name="a")(partial(AsyncGenerator())), "a is a generator"),
        (lambda app: app.job(partial(handler)), "has no name of its own"),
        (lambda app: App("a", on_process_start=partial(generator, 1)), "on_process_start is a generator"),
        (lambda app: App("a", on_process_start="model"), "must be a function, not a str"),
        (lambda app: App("a", on_failure=handler), r"is called as on_failure\(ctx, error, final\)"),
        (lambda app: App("a", middleware=[generator]), "@contextmanager"),
        (lambda app: App("a", lifespan=handler), "lifespan must give a context manager"),
        (lambda app: Snooze(8), 'Snooze: "8" is ambiguous: write "8s"'),
        (lambda app: Snooze("8"), 'Snooze: "8" is ambiguous'),
        (lambda app: Snooze(timedelta(seconds=-1)), "out of range"),
        (lambda app: Snooze(datetime.fromisoformat("2040-01-01")), "Snooze: a time needs a zone"),
    ],
)
def test_a_wrong_declaration_is_refused_where_it_is_written(declare, message):
    with pytest.raises(Invalid, match=message):
        declare(App("shop"))


@pytest.mark.parametrize(
    ("first", "message"),
    [
        ({"after": "second"}, "in a circle: first after second after first"),
        ({"after": "secnod"}, 'unknown task "secnod": the nearest is "second"'),
        ({"queue": "ledgre"}, 'unknown queue "ledgre": the nearest is "ledger"'),
        ({"limit": "crm"}, 'unknown limit "crm"'),
        ({"queue": "ledger", "key_field": "account"}, 'key_field: unknown argument "account"'),
    ],
)
def test_a_setting_that_names_something_wrongly_is_refused_when_the_app_is_declared(first, message):
    app = App("shop")
    app.queue("ledger")
    app.task(name="second", after=app.task(name="first", **first)(handler))(handler)
    with pytest.raises(Invalid, match=message):
        app.declaration()


@pytest.mark.parametrize(
    "first", ["user_id: int", "user_id", "context: dict[str, str]", "ctx: int", "self", "order: 'Later'"]
)
def test_a_handler_that_lacks_the_context_is_refused_when_it_is_declared(first):
    with pytest.raises(Invalid, match=r"takes the context first.* would get the context"):
        exec(f"@app.job\ndef remind({first}, days=30): ...", {"app": App("shop")})


@pytest.mark.parametrize(
    "first", ["ctx", "_", "job: Context", "job: 'yard.Context'", "context: Context | None"]
)
def test_the_context_is_known_by_its_annotation_or_else_by_its_name(first):
    exec(f"@app.job\ndef remind({first}, days=30): ...", {"app": App("shop"), "Context": Context})


def test_callers_leave_out_the_parameters_that_a_decorator_supplies():
    def with_session(function):
        return wraps(function)(lambda ctx, **args: function(ctx, session="open", **args))

    @App("shop").job(supplied=["session"])
    @with_session
    def pay(ctx, session: subprocess.Popen, order_id: int, **rest):
        return session, order_id

    assert pay(None, **pay.signature.decode_args(pay.signature.encode_args((7,), {}))) == ("open", 7)
    with pytest.raises(Invalid, match='unknown argument "session"'):
        pay.prepare(order_id=7, session="mine")
    with pytest.raises(Invalid, match='supplied: unknown parameter "sesion": the nearest is "session"'):
        App("shop").job(supplied=["sesion"])(pay.handler)


def test_a_stub_can_be_enqueued_and_no_executor_starts_until_it_has_its_handler():
    app = App("shop")

    @app.job(stub=True, aliases=["draw"])
    def render(ctx, order_id: int, scale: float = 1) -> str:
        raise NotImplementedError

    assert b'"args":{"order_id":7}' in render.prepare(7).json
    with pytest.raises(Invalid, match="render is only a stub"):
        app.declaration()
    with pytest.raises(
        Invalid, match=r"stub takes \(order_id, scale=…\), but its handler \(order_id, scale\)"
    ):
        app.implement(render)(lambda ctx, order_id, scale: "")

    @app.implement(render)
    async def render_pdf(ctx, order_id, scale=1): ...

    assert app.declaration().type_names() == ["render", "draw"]
    assert {(each.handler, each.is_coroutine) for each in app.types.values()} == {(render_pdf.handler, True)}
    with pytest.raises(Invalid, match="has a handler already"):
        app.implement(render)


def test_defaults_and_extra_keywords_reach_the_handler_as_python_would_pass_them():
    @App("shop").job
    def tag(ctx: "OnlyForTypeCheckers", name: "str", colours: list[str] | None = None, **rest): ...  # noqa: F821

    assert tag.signature.decode_args(b'{"name": "a", "size": 3}') == {"name": "a", "size": 3}


def test_importing_jobyard_loads_no_server_code_and_no_database_driver():
    program = "import sys, jobyard; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert {name for name in loaded if name.startswith("jobyard")} == {"jobyard"}
    assert not loaded & {"asyncpg", "psycopg", "sqlalchemy", "aiohttp"}


def test_a_type_checker_sees_the_handlers_arguments_and_result(tmp_path):
    (tmp_path / "program.py").write_text("""
from jobyard import App, Context
app = App("shop")
@app.job(attempts=3)
async def send(ctx: Context, order_id: int) -> str: return ""
@app.job
def count(ctx: Context, word: str) -> int: return 1
async def main() -> None:
    text: str = await (await send.options(delay="1h").enqueue(order_id=7)).result()
    number: int = count.enqueue_sync(word="a").result_sync()
    await send.enqueue(order_id="7")  # wrong
    send.options(priority="high").prepare(order=7)  # wrong
    send.options(dealy="1h")  # wrong
    number = await (await send.enqueue(7)).result()  # wrong
    await app.cancel_jobs(type=send, blocking=True)
    from contextlib import AsyncExitStack
    App("other", lifespan=AsyncExitStack())
    total: int | None = (await count.job(1).info()).result
    total = (await send.job(1).info()).result  # wrong
    render.enqueue_sync(order_id="7")  # wrong
@app.job(stub=True)
def render(ctx: Context, order_id: int) -> str: raise NotImplementedError
@app.implement(render)
async def fits(ctx: Context, order_id: int) -> str: return ""
@app.implement(render)
def fits_too(ctx: Context, order_id: int) -> str: return ""
@app.implement(render)  # wrong
def other_argument(ctx: Context, order_id: str) -> str: return ""
@app.implement(render)  # wrong
async def other_result(ctx: Context, order_id: int) -> int: return 1
async def weigh(word: str) -> float: return 1
def measure(word: str) -> float: return 1
async def flow(ctx: Context) -> None:
    from typing import assert_type
    assert_type(await ctx.step("a", weigh, "word"), float)
    assert_type(await ctx.step("a", measure, word="word"), float)
    assert_type(ctx.step_sync("a", measure, "word"), float)
    await ctx.step("a", weigh, 7)  # wrong
    ctx.step_sync("a", measure, wrod="word")  # wrong
    await ctx.sleep("a", 5.5)  # wrong
    assert_type(await ctx.wait_for("a", list[int], timeout="1h"), list[int])
    assert_type(ctx.wait_for_sync(["a", "b"], int), tuple[str, int])
    assert_type(await ctx.run("a", send.prepare(7)), str)
    assert_type(ctx.run_sync("a", count.prepare("word")), int)
    async for outcome in await ctx.run_all("a", (send.prepare(n) for n in range(3))):
        assert_type(outcome.result, str | None)
    assert_type([each.result for each in ctx.run_all_sync("a", [count.prepare("a")])], list[int | None])
    await ctx.undo("a", send.prepare(7))
    await ctx.undo("a", send)  # wrong
    await app.enqueue_many([send.prepare(7), count.prepare("a")])
""")
    run = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "program.py"], cwd=tmp_path, capture_output=True
    )
    blamed = {int(line.split(":")[1]) for line in run.stdout.decode().splitlines() if ": error:" in line}
    lines = (tmp_path / "program.py").read_text().splitlines()
    assert blamed == {number for number, line in enumerate(lines, 1) if line.endswith("# wrong")}, run.stdout
