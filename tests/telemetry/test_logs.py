import asyncio
import json
import logging
import os
import subprocess
import sys

import pytest

from jobyard.errors import Invalid
from jobyard_server.telemetry.logs import formatter


def test_the_log_is_json_unless_it_goes_to_a_terminal_or_is_told_otherwise(monkeypatch):
    record = logging.makeLogRecord({"msg": "two\nlines \ud800", "name": "shop", "levelname": "INFO"})
    assert json.loads(formatter("executor").format(record).encode())["message"] == "two\nlines \ud800"
    ours, theirs = os.openpty()
    with open(ours), open(theirs, "w") as terminal, monkeypatch.context() as patch:  # noqa: PTH123
        patch.setattr(sys, "stderr", terminal)
        assert formatter("executor").format(record).endswith(" INFO executor: two\nlines \ud800")
        patch.setenv("JOBYARD_LOG_FORMAT", "json")
        assert json.loads(formatter("executor").format(record))["service"] == "executor"
    monkeypatch.setenv("JOBYARD_LOG_FORMAT", "xml")
    with pytest.raises(Invalid, match="JOBYARD_LOG_FORMAT"):
        formatter("executor")


async def test_a_request_that_cannot_be_parsed_is_refused_and_not_logged(bare_yard, caplog):
    await bare_yard.start_api()
    reader, writer = await asyncio.open_connection("127.0.0.1", bare_yard.port)
    # Without an empty line before it, the body is taken for a header.
    writer.write(b'POST /api/v1/jobs HTTP/1.1\r\nHost: a\r\n{"args": "SECRET"}\r\n\r\n')
    assert b" 400 " in await reader.readline()
    writer.close()
    assert not [record for record in caplog.records if record.exc_info]


def test_an_error_of_a_library_that_handles_requests_is_logged_without_its_text():
    error = ValueError("SECRET")
    record = logging.makeLogRecord({"name": "aiohttp.server", "exc_info": (ValueError, error, None)})
    line = formatter("overview-api").format(record)
    assert ("SECRET" in line, "ValueError" in line) == (False, True)


CARELESS_SERVICE = """
import asyncio
from jobyard_server.runtime.process import ProbeAddress, Service, run_service

async def parse(argument):
    return int(argument)

class Careless(Service):
    name = "careless"

    async def run(self):
        await asyncio.wait([asyncio.create_task(parse("secret".upper()))])

run_service(Careless(), ProbeAddress("127.0.0.1", None))
"""


def test_an_error_that_nobody_awaited_is_logged_without_its_text():
    log = subprocess.run([sys.executable, "-c", CARELESS_SERVICE], capture_output=True, text=True).stderr
    assert ("SECRET" in log, "ValueError" in log) == (False, True), log
