"""Calls the HTTP API, for the Python client and the operators' commands."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple, Self

import aiohttp

from jobyard.client.addresses import addresses
from jobyard.errors import REFUSALS, Invalid, JobyardError, Malformed, Unauthorized, Unavailable
from jobyard.messages.api import Problem
from jobyard.messages.codec import decode
from jobyard.tracing import current_traceparent

_REFUSAL_OF = {kind.status: kind for kind in REFUSALS.values()} | {Malformed.status: Malformed}

_LONGEST_SILENCE_SECONDS = 40
# For the first try of a call that is safe to repeat.
_FIRST_SILENCE_SECONDS = 3


class Answer(NamedTuple):
    status: int
    body: bytes


class Api:
    def __init__(self, patience: float = 30) -> None:
        found = addresses("JOBYARD_URL")
        url, token = found.get("JOBYARD_URL", ""), found.get("JOBYARD_TOKEN", "").strip()
        if not url.startswith(("http://", "https://")):
            raise Invalid(
                "set JOBYARD_URL (like http://host:8080) and JOBYARD_TOKEN, or run `jobyard dev` here"
            )
        if not (token and token.isprintable()):
            raise Unauthorized("JOBYARD_TOKEN is not set to a token")
        self._url, self._patience = f"{url.rstrip('/')}/api/v1", patience
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._session = aiohttp.ClientSession()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def call(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        query: Mapping[str, str] | None = None,
        key: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Answer:
        """Raises the refusal that an error stands for. A GET, or a call with a `key`, outlasts an outage."""
        headers = {**self._headers, **(headers or {})} | ({"Idempotency-Key": key} if key else {})
        if traceparent := current_traceparent():
            headers["traceparent"] = traceparent
        repeats = bool(key) or method == "GET"
        give_up = time.monotonic() + (self._patience if repeats else 0)
        silence = _FIRST_SILENCE_SECONDS if repeats else _LONGEST_SILENCE_SECONDS
        async with AsyncExitStack() as stack:
            session = self._session
            while True:
                began = time.monotonic()
                try:
                    async with self._request(
                        session, method, path, body, query, headers, silence
                    ) as response:
                        return Answer(response.status, await response.read())
                except Unavailable:
                    if time.monotonic() >= give_up:
                        raise
                if session is self._session:
                    # A kept connection may be dead, or lead to a replica that is about to be replaced.
                    anew = aiohttp.TCPConnector(force_close=True)
                    session = await stack.enter_async_context(aiohttp.ClientSession(connector=anew))
                if time.monotonic() - began > silence / 2:
                    # The answer may take longer.
                    is_last = time.monotonic() + 3 * silence > give_up
                    silence = _LONGEST_SILENCE_SECONDS if is_last else 3 * silence
                await asyncio.sleep(0.25)

    @asynccontextmanager
    async def stream(self, path: str, headers: Mapping[str, str]) -> AsyncIterator[AsyncIterable[bytes]]:
        """The lines of an answer that does not end. A link that breaks or goes silent is `Unavailable`."""
        async with self._request(
            self._session, "GET", path, None, None, {**self._headers, **headers}
        ) as response:
            yield response.content

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def _request(
        self,
        session: aiohttp.ClientSession,
        method: str,
        path: str,
        body: bytes | None,
        query: Mapping[str, str] | None,
        headers: dict[str, str],
        silence: float = _LONGEST_SILENCE_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        # There is no total, which would cut off a stream. A bulk action takes as long as its jobs are many.
        timeout = aiohttp.ClientTimeout(sock_connect=5, sock_read=None if path == "/jobs/bulk" else silence)
        try:
            async with session.request(
                method, self._url + path, data=body, params=query, headers=headers, timeout=timeout
            ) as response:
                if response.status >= 300:
                    raise await _refusal(response)
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(
                f"the API at JOBYARD_URL cannot be reached: {str(error) or 'no answer'}"
            ) from None


async def _refusal(response: aiohttp.ClientResponse) -> JobyardError:
    status, is_problem = response.status, response.content_type == "application/problem+json"
    detail = decode(await response.read(), Problem).detail if is_problem else f"JOBYARD_URL answered {status}"
    return _REFUSAL_OF.get(status, Unavailable if status in (502, 504) else JobyardError)(detail)
