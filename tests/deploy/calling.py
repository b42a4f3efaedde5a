import hashlib

import aiohttp

from tests.support.waiting import until


def api_session(token):
    return aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}, raise_for_status=True)


async def call(http, address, path, body=None):
    async with http.request(
        "POST" if body else "GET", f"http://{address}/api/v1{path}", json=body
    ) as response:
        return await response.json()


async def check_that_a_job_runs(http, address):
    """The example's plain handler, which needs a child process."""
    job = await call(http, address, "/jobs", {"app": "shop", "type": "checksum", "args": {"text": "Ada"}})

    async def result():
        return (await call(http, address, f"/jobs/{job['id']}"))["result"]

    assert await until(result) == hashlib.sha256(b"Ada").hexdigest()
