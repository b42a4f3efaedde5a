"""A NATS connection that outlives any outage."""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, TypeVar

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import ConnectionClosedError, NoRespondersError, SecureConnWantedError
from nats.errors import Error as NatsError

from jobyard import limits
from jobyard.cancels import heeding_cancels
from jobyard.denials import Denials
from jobyard.errors import Forbidden, TooLarge, Unauthorized, Unavailable
from jobyard.loops import is_being_cancelled
from jobyard.messages.codec import decode
from jobyard.messages.replies import Reply
from jobyard.nats_access import Access, Address

T = TypeVar("T")
Listener = Callable[[Msg], Coroutine[Any, Any, None]]

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.2
LINK_ERRORS = (NatsError, OSError, TimeoutError)

_RESUBSCRIBE_SECONDS = 5
# An account's limit of "1 MB" may mean this, and it carries a full message.
_LEAST_PAYLOAD = 1_000_000


class _LinkClosed(ConnectionClosedError, RuntimeError):
    """One of `LINK_ERRORS`, and still what nats-py's own tasks expect."""


class _Client(Client):
    async def _process_info(self, info: dict[str, Any], initial_connection: bool = False) -> None:
        """An account's or a user's own limit comes in a second greeting, where nats-py overlooks it."""
        self._max_payload = info.get("max_payload", self._max_payload)
        await super()._process_info(info, initial_connection)

    async def _process_op_err(self, e: Exception) -> None:
        """nats-py would write what is unsent to the broken link, and fail before it has cleaned up."""
        self._pending, self._pending_data_size = [], 0
        await super()._process_op_err(e)

    # These two write to the link themselves. If it has just closed, uvloop raises RuntimeError.

    async def _flush_pending(self, force_flush: bool = False) -> Any:
        try:
            return await super()._flush_pending(force_flush)
        except RuntimeError as error:
            raise _LinkClosed from error

    async def _send_ping(self, future: asyncio.Future[Any] | None = None) -> None:
        try:
            await super()._send_ping(future)
        except RuntimeError as error:
            raise _LinkClosed from error


class Bus:
    """Connects, and replaces the connection whenever it closes or goes silent.

    nats-py's own reconnection is off. It delivers late what was sent during an outage, stays closed after
    a protocol error, and can hang while it closes a silent link. Here a message sent during an outage is
    dropped: every sender in Jobyard repeats what was not answered.
    """

    def __init__(self, url: str, name: str, inbox: str = "_INBOX") -> None:
        """Answers come on subjects below `inbox`."""
        self.access = Access(url)
        self._servers = list(self.access.addresses)
        self._name, self._inbox = name, inbox
        self._denials = Denials()
        self._is_first_try = True
        self._client: Client | None = None
        self._up = asyncio.Event()
        self._listeners: dict[tuple[str, str, Listener], Subscription | None] = {}
        self._deadlines: set[asyncio.Timeout] = set()
        self._keeper = asyncio.create_task(self._keep_connected())
        self.connections = 0
        """How many connections there have been. When it rises, messages may have been missed."""
        self.trouble: BaseException | None = None
        """Why there is no connection."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def connected(self) -> bool:
        return self._client is not None and self._client.is_connected

    @property
    def address(self) -> Address:
        """Of the server that it is connected to, or tried last."""
        return self._servers[-1]

    async def client(self) -> Client:
        """The current connection, once there is one."""
        while not self.connected:
            self._up.clear()
            await self._up.wait()
        assert self._client
        return self._client

    async def listen(self, subject: str, listener: Listener, queue: str = "") -> None:
        """Subscribes on this connection and on every later one. Calls to a listener do not overlap."""
        self._listeners[subject, queue, listener] = None
        if self._client:
            with heeding_cancels(), suppress(*LINK_ERRORS):
                self._listeners[subject, queue, listener] = await self._client.subscribe(
                    subject, queue, listener
                )

    @asynccontextmanager
    async def listening(self, subject: str, listener: Listener) -> AsyncIterator[None]:
        """Like `listen`, for the length of a block."""
        await self.listen(subject, listener)
        try:
            yield
        finally:
            if subscription := self._listeners.pop((subject, "", listener)):
                with heeding_cancels(), suppress(*LINK_ERRORS):
                    await subscription.unsubscribe()

    async def leave_group(self, subject: str, listener: Listener, queue: str) -> None:
        """Undoes `listen`. The listener still gets what has arrived, or is on its way."""
        if subscription := self._listeners.pop((subject, queue, listener)):
            with suppress(*LINK_ERRORS):
                async with asyncio.timeout(30):
                    await subscription.drain()  # type: ignore[no-untyped-call]

    @asynccontextmanager
    async def deadline(self, seconds: float) -> AsyncIterator[None]:
        """Like `asyncio.timeout`, but it also passes when the connection is lost."""
        async with asyncio.timeout(seconds) as deadline:
            self._deadlines.add(deadline)
            try:
                yield
            finally:
                self._deadlines.remove(deadline)

    async def publish(self, subject: str, data: bytes = b"", reply: str = "") -> None:
        if subject and self._client and self._client.is_connected:
            self._check_size(self._client, data)
            with heeding_cancels(), suppress(*LINK_ERRORS):
                await self._client.publish(subject, data, reply)

    async def request(
        self, subject: str, data: bytes, answer: type[T], patience: float = 30, first_wait: float = 2
    ) -> T:
        """Asks until a service answers, for `patience` seconds. The request must be safe to repeat.

        It asks again after `first_wait` seconds, and waits up to twice as long for later tries.
        """
        give_up = time.monotonic() + patience
        wait, why, asking = first_wait, "it did not answer", self._denials.asking
        while (left := give_up - time.monotonic()) > 0 and not self._keeper.done():
            deadline = asyncio.timeout(min(wait, left))
            try:
                with heeding_cancels():
                    async with deadline:
                        asking[deadline] = subject
                        client = await self.client()
                        self._check_size(client, data)
                        message = await client.request(subject, data, timeout=wait + 1)
                return decode(message.data, Reply[answer]).unwrap()  # type: ignore[valid-type]
            except NoRespondersError:
                why = "none is running"
                await asyncio.sleep(RETRY_SECONDS)
            except Unavailable as error:
                why = str(error)
                await asyncio.sleep(RETRY_SECONDS)
            except LINK_ERRORS:
                if isinstance(denial := self._denials.of_inbox(self._inbox) or asking[deadline], Forbidden):
                    raise Forbidden(str(denial)) from None
                self.check_credentials()
                if not self.connected:
                    why = f"NATS cannot be reached ({self.trouble!r})"
                elif left >= wait:
                    # A last try may have had only a moment, and must not hide what the others found.
                    why = "it did not answer"
                wait = min(wait * 1.5, 2 * first_wait)
            finally:
                asking.pop(deadline, None)
        raise Unavailable(f"gave up on the {subject.split('.')[1]} service after {patience:g} s: {why}")

    def check_credentials(self) -> None:
        """Raises if NATS has refused every connection so far, which waiting is unlikely to mend."""
        trouble = None if self.connections else self.trouble
        if "authorization violation" in str(trouble).lower():
            raise Unauthorized("NATS refused the credentials in JOBYARD_NATS_URL or JOBYARD_NATS_CREDS")
        if isinstance(trouble, ssl.SSLCertVerificationError):
            raise Unauthorized(
                f"the certificate of NATS is not trusted ({trouble.verify_message}):"
                " check JOBYARD_NATS_CA, and the host in JOBYARD_NATS_URL"
            )
        if isinstance(trouble, SecureConnWantedError):
            raise Unauthorized("NATS offers no TLS, which tls:// or JOBYARD_NATS_CA or _CERT asks for")

    def check_permissions(self) -> None:
        """Raises if NATS has denied anything on this connection."""
        if self._denials.latest:
            raise Forbidden(str(self._denials.latest))

    async def close(self) -> None:
        self._keeper.cancel()
        await asyncio.wait([self._keeper])

    @staticmethod
    def _check_size(client: Client, data: bytes) -> None:
        most = client.max_payload - limits.KIB
        if len(data) > most:
            raise TooLarge(f"a message of {len(data):,} bytes is past the NATS server's limit of {most:,}")

    async def _keep_connected(self) -> None:
        while not is_being_cancelled():
            client = _Client()
            try:
                await self._stay_connected(client)
            except Exception as error:
                await self._note(error)
                if not self._client and self.access.suspects_other_handshake(self.address, error):
                    self.access.change_handshake(self.address)
            finally:
                self._is_first_try = False
                if self._client or is_being_cancelled():
                    # No answer will come now, so those who wait for one ask again.
                    for deadline in (*self._deadlines, *self._denials.asking):
                        with suppress(RuntimeError):
                            deadline.reschedule(0)
                self._client = None
                with suppress(Exception):
                    await asyncio.wait_for(client.close(), 1)
            if not is_being_cancelled():
                await asyncio.sleep(RETRY_SECONDS)

    async def _stay_connected(self, client: Client) -> None:
        self._servers.append(self._servers.pop(0))
        address, creds = self.address, self.access.creds()
        self._denials.forget()
        async with asyncio.timeout(5):
            await client.connect(
                address.url,
                name=self._name,
                inbox_prefix=self._inbox,
                tls=self.access.tls(address),
                tls_handshake_first=self.access.is_tls_first(address),
                user=address.user,
                password=address.password,
                token=address.token,
                user_jwt_cb=(lambda: creds.jwt) if creds else None,
                signature_cb=creds.sign if creds else None,
                error_cb=self._note,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                ping_interval=0.5,  # type: ignore[arg-type]  # nats-py only sleeps for it
                max_outstanding_pings=6,
                flush_timeout=5,
            )
            await client.flush()
            if client.max_payload < _LEAST_PAYLOAD:
                raise ConnectionError(
                    f"its max_payload is {client.max_payload:,} bytes: give it 1 MiB or more"
                )
            # Listeners may come and go while this waits.
            subscribed: dict[tuple[str, str, Listener], Subscription] = {}
            while key := next((key for key in self._listeners if key not in subscribed), None):
                subscribed[key] = await client.subscribe(*key)
            self._listeners = {key: subscribed[key] for key in self._listeners}
        if self.trouble:
            log.info("connected to NATS")
        self._client, self.trouble = client, None
        self.connections += 1
        self._up.set()
        resubscribe_at = time.monotonic() + _RESUBSCRIBE_SECONDS
        while client.is_connected and not is_being_cancelled():
            await asyncio.sleep(RETRY_SECONDS)
            # A denied subscription stays dead on its connection, also once the permissions are mended.
            if self._denials.subscriptions and time.monotonic() > resubscribe_at:
                raise ConnectionError(str(self._denials.latest))
        if not is_being_cancelled():
            raise ConnectionError("the connection was lost")

    async def _note(self, error: Exception) -> None:
        if denial := self._denials.note(error, self._inbox):
            log.warning("%s", denial)
            return
        if self.connected:
            log.warning("NATS: %r", error, exc_info=None if isinstance(error, LINK_ERRORS) else error)
            return
        if (
            self._is_first_try
            and not self._client
            and self.access.suspects_other_handshake(self.address, error)
        ):
            return
        if self.trouble is None:
            log.warning("waiting for NATS: %r", error)
        # These follow a refusal, and would hide its cause.
        is_sequel = "no servers" in str(error) or isinstance(error, ConnectionResetError | BrokenPipeError)
        if self.trouble is None or not is_sequel:
            self.trouble = error
