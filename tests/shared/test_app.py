import subprocess
import sys
from datetime import datetime, timedelta
from functools import partial

import pytest

from jobyard import App, Invalid, Snooze


async def handler(ctx): ...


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


def test_a_parameter_that_json_cannot_carry_is_named_when_the_app_is_declared():
    app = App("shop")

    @app.job
    def send(ctx, connection: subprocess.Popen): ...

    with pytest.raises(Invalid, match="send has a parameter that JSON cannot carry"):
        app.declaration()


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
""")
    run = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "program.py"], cwd=tmp_path, capture_output=True
    )
    blamed = {int(line.split(":")[1]) for line in run.stdout.decode().splitlines() if ": error:" in line}
    assert blamed == {11, 12, 13, 14}, run.stdout
