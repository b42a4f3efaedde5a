"""Each page's opening example, taken from its Markdown. They share one installation, and so one test."""

import asyncio
import inspect
import re
import shlex
from contextlib import AsyncExitStack
from itertools import takewhile

import aiohttp
import pytest

from jobyard.client.addresses import read_env_file
from jobyard.testing import TestContext
from tests.manual.pages import FIRST_STEPS, PAGES, Command
from tests.manual.stand_ins import STAND_INS
from tests.manual.terminal import Terminal
from tests.manual.wire import play
from tests.support.collector import Collector
from tests.support.post_office import PostOffice
from tests.support.waiting import until

DEV = "jobyard dev "


def commands_of(page):
    return [command for block in page.example for command in block.commands]


def source_of(page, file):
    return "".join(block.text for block in page.example if block.file == file)


class Reader(AsyncExitStack):
    """Works through the pages in one folder, with one `jobyard dev`."""

    def __init__(self, folder, scratch):
        super().__init__()
        self.folder, self._scratch = folder, scratch

    async def set_up(self):
        self.collector, self.post = await Collector.start(self), await PostOffice().open()
        self.callback(self.post.close)
        self._in_place_of = {
            "http://localhost:4318": f"http://127.0.0.1:{self.collector.port}",
            "smtp://jobyard:PASSWORD@mail.example.com:587": f"smtp://127.0.0.1:{self.post.port}",
        }
        for file in {block.file for page in PAGES for block in page.example if block.file}:
            (self.folder / file).write_text("".join(source_of(page, file) for page in PAGES))
        await self._start_dev()
        self._in_place_of |= {
            "https://jobyard.example.com": self.variables["JOBYARD_URL"],
            "=TOKEN": f"={self.variables['JOBYARD_TOKEN']}",
        }

    async def _start_dev(self):
        """As the first steps do, but with the variables that any page exports before it starts one."""
        terminal = Terminal(self.folder, self._in_place_of)
        for commands in map(commands_of, PAGES):
            before = list(takewhile(lambda command: command.text.startswith("export "), commands))
            if commands[len(before) :] and commands[len(before)].text.startswith(DEV):
                for command in before:
                    await terminal.run(command)
        self._dev = commands_of(FIRST_STEPS)[0]
        self.banner = await self.enter_async_context(terminal.running(self._dev))
        self.variables = read_env_file(self.folder / ".jobyard/env")

    async def follow(self, page):
        terminal = Terminal(self.folder, self._in_place_of)
        for block in page.example:
            if block.language == "nats":
                await play(block, self.variables["JOBYARD_NATS_URL"])
            for command in block.commands:
                try:
                    await self._enter(command, terminal)
                except AssertionError as error:
                    error.add_note(f"In {page.name}: $ {command.text}")
                    raise

    async def _enter(self, command, terminal):
        words = shlex.split(command.text, comments=True)
        if stand_ins := [each for start, each in STAND_INS.items() if command.text.startswith(start)]:
            await asyncio.to_thread(stand_ins[0], words, self._scratch.mktemp("stand-in"))
        elif words[0] == "cat":
            (self.folder / words[1]).write_text("".join(f"{line}\n" for line in command.shown))
        elif words == shlex.split(self._dev.text, comments=True):
            assert command.missing_from(self.banner) is None, self.banner
        elif command.text.startswith(DEV):
            await self._add_app(shlex.join(words[2:]))
        elif command.goes_on:
            async with terminal.running(command):
                assert command.shown
        else:
            await terminal.run(command)

    async def _add_app(self, target):
        """Another app's `jobyard dev` is one more executor."""
        terminal = Terminal(self.folder, {})
        await terminal.run(Command(f"jobyard register {target} && . .jobyard/env", []))
        await self.enter_async_context(terminal.running(Command(f"jobyard executor {target}", [])))


@pytest.mark.long
async def test_the_example_that_opens_each_page_does_what_the_page_says(tmp_path, tmp_path_factory):
    async with Reader(tmp_path, tmp_path_factory) as reader:
        await reader.set_up()
        for page in PAGES:
            await reader.follow(page)

        # What some examples do shows in no terminal.
        await until(lambda: all((tmp_path / f"{name}.gz").exists() for name in [*"abc", "notes.txt"]))
        await until(lambda: not (tmp_path / "notes.txt").exists())
        (mail,) = await reader.post.received(1)
        assert (mail["To"], "Wrong month" in mail.get_content()) == ("ops@example.com", True)
        await until(lambda: reader.collector.find("process send_invoice"))
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
            link = re.search(r"Sign in +(\S+)", reader.banner)[1]
            async with browser.get(link, params={"next": "/jobs?state=completed"}) as response:
                listed = await response.text()
        for type in ("count_orders", "delete_old_carts", "morning_report", "import_entry"):
            assert type in listed


def test_what_a_page_adds_to_the_app_needs_nothing_but_the_first_steps():
    for page in PAGES:
        if page is not FIRST_STEPS and (added := source_of(page, "shop.py")):
            names = {}
            exec(source_of(FIRST_STEPS, "shop.py") + added, names)
            names["app"].declaration()


@pytest.mark.parametrize(
    ("name", "handler", "argument", "result"),
    [
        ("flows.md", "collect", 250, "charged 250 with key .+"),
        ("flows.md", "invoice_all", [1, 2], "2 sent, 0 failed"),
        ("flows.md", "pay", 7, "payment-7"),
        ("celery.md", "remind_all", [1, 2], "reminded of order 1, reminded of order 2"),
        ("values.md", "double", 7, "14"),
    ],
)
async def test_the_handlers_further_down_a_page_work(name, handler, argument, result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [page], names = [page for page in PAGES if page.name == name], {}
    added = "".join(block.text for block in page.blocks if block.file == "shop.py")
    exec(source_of(FIRST_STEPS, "shop.py") + added, names)
    names["app"].declaration()
    value = names[handler](TestContext(), argument)
    assert re.fullmatch(result, str(await value if inspect.isawaitable(value) else value))
