"""Calls of the HTTP API, as any program makes them."""

import json

from tests.support.waiting import until


class ApiUser:
    """A subclass sets `http`, an aiohttp session, and the API's `port` and an admin's `token`."""

    async def call(self, method, path, body=None, *, token=..., headers=None, **query):
        """Returns the status and the parsed body. `body` is sent as it is if it is bytes."""
        token = self.token if token is ... else token
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        url = f"http://127.0.0.1:{self.port}/api/v1{path}"
        async with self.http.request(method, url, data=data, params=query, headers=headers) as response:
            return response.status, json.loads(await response.read() or "null")

    async def ok(self, method, path, body=None, **options):
        status, answer = await self.call(method, path, body, **options)
        assert status < 300, answer
        return answer

    async def get(self, path, **query):
        return await self.ok("GET", path, **query)

    async def job(self, job):
        return await self.get(f"/jobs/{getattr(job, 'id', job)}")

    async def wait(self, job, state, **fields):
        """The job, once it has this state and these fields."""
        wanted, last = {"state": state, **fields}, {}

        async def matches():
            last.update(await self.job(job))
            return wanted.items() <= last.items()

        try:
            await until(matches)
        except AssertionError as error:
            raise AssertionError(f"never {wanted}: {last}") from error
        return last

    async def act(self, verb, job):
        path = f"/jobs/{getattr(job, 'id', job)}"
        return await (self.ok("DELETE", path) if verb == "delete" else self.ok("POST", f"{path}/{verb}"))

    async def facts(self, jobs, *fields):
        found = [await self.job(job) for job in jobs]
        return [tuple(job[field] for field in fields) if len(fields) > 1 else job[fields[0]] for job in found]
