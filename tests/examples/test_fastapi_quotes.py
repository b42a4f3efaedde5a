"""The FastAPI example, as its README runs it."""

import os
import subprocess
import sys
from contextlib import suppress

import aiohttp

from tests.support.processes import ROOT, free_port
from tests.support.waiting import until

EXAMPLE = ROOT / "examples/fastapi_quotes"
SHIPMENT = {"country": "FR", "parcels": [{"kilograms": 2.5}], "pickup": "2030-01-31"}
# The web process fails if it imports the handlers.
SERVE = "import sys, uvicorn; sys.modules['quotes.worker'] = None; uvicorn.run('quotes.web:api', port={})"


async def test_a_model_is_enqueued_and_its_customer_alone_sees_the_status_and_the_result(yard):
    port = free_port()
    site = subprocess.Popen([sys.executable, "-c", SERVE.format(port)], cwd=EXAMPLE, env=os.environ)
    yard.callback(site.wait)
    yard.callback(site.kill)
    await yard.executor(target="quotes.worker:app", PYTHONPATH=str(EXAMPLE))

    async def call(path, body=None, customer="acme"):
        with suppress(aiohttp.ClientConnectorError):
            url, headers = f"http://127.0.0.1:{port}{path}", {"Customer": customer}
            async with yard.http.request(
                "POST" if body else "GET", url, json=body, headers=headers
            ) as response:
                return response.status, await response.json()

    _, priced = await until(lambda: call("/quotes", SHIPMENT))
    _, refused = await call("/quotes", SHIPMENT | {"country": "XX"})
    await yard.wait(priced["id"], "completed")
    await yard.wait(refused["id"], "failed")
    _, status = await call(f"/quotes/{priced['id']}")
    assert (status["state"], status["quote"]) == ("completed", {"price": "5.25", "delivery": "2030-02-03"})
    assert "we do not ship to XX" in (await call(f"/quotes/{refused['id']}"))[1]["detail"]
    assert (
        (await call(f"/quotes/{priced['id']}", customer="globex"))[0] == (await call("/quotes/999"))[0] == 404
    )

    empty = {"app": "quotes", "type": "quote_shipment", "args": {"shipment": SHIPMENT | {"parcels": []}}}
    status, problem = await yard.call("POST", "/jobs", empty)
    assert (status, "shipment.parcels" in problem["detail"]) == (422, True)
