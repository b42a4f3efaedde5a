"""The messages that a subscriber holds: pulled, kept from its peers, then acknowledged or handed back."""

import asyncio
import time
import uuid
from collections import deque

from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.loops import is_being_cancelled, wait_for
from jobyard.messages.codec import encode
from jobyard.messages.events import STREAM

SILENCE_SECONDS = 5.0
"""After this long without a sign of life, NATS gives a held event to another subscriber."""
WAIT_SECONDS = 1.0
BRIEF_SECONDS = 0.05
ANSWER_SECONDS = 2.0

_NOTHING_MORE = ("404", "408")


class Deliveries:
    """Pulls by hand: nats-py's `fetch` cannot signal for what it buffers, and dies with its connection."""

    def __init__(self, bus: Bus, name: str, window: int) -> None:
        self.held: deque[Msg] = deque()
        self._bus = bus
        self._pull_subject = f"$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{name}"
        self._inbox = f"_INBOX.{uuid.uuid4().hex}"
        self._window = window
        self._pulls = 0
        self._batch = 1
        self.behind = 0
        """How many more messages the consumer had, when it sent the last one."""
        self._asked_at = self._pulled_at = 0.0
        self._status: Msg | None = None
        self._answered = asyncio.Event()

    async def listen(self) -> None:
        await self._bus.listen(f"{self._inbox}.*", self._receive)

    async def pull(self, patient: bool) -> None:
        """Waits for messages, briefly or for `WAIT_SECONDS`. Raises if the consumer does not answer."""
        if self.held:
            return
        # Batches grow only while the loop body is quick, so slow work is spread over the peers.
        quick = time.monotonic() - self._pulled_at < BRIEF_SECONDS
        self._batch = max(1, min(self._batch * 2 if quick else self._batch // 2, self.behind, self._window))
        wait = WAIT_SECONDS if patient and self._batch == 1 else BRIEF_SECONDS
        self._pulls += 1
        self.behind, self._status, self._asked_at = 0, None, time.monotonic()
        self._answered.clear()
        request = encode({"batch": self._batch, "expires": int(wait * 1e9)})
        await self._bus.publish(self._pull_subject, request, f"{self._inbox}.{self._pulls}")
        # NATS 2.9 says nothing when a pull expires in the middle of its batch.
        await wait_for(self._answered, wait + BRIEF_SECONDS)
        if not self.held:
            await wait_for(self._answered, ANSWER_SECONDS)
        if not (self.held or self._answered.is_set()):
            raise TimeoutError("its consumer did not answer")
        self._pulled_at = time.monotonic()
        self._check_status()

    async def acknowledge_first(self) -> None:
        await self._bus.publish(self.held.popleft().reply, b"+ACK")

    async def hand_back(self) -> None:
        """Returns all that is held, and ends a pull that is waiting."""
        # The answer to a fresh pull is likely on its way, and if dropped would stall the name for seconds.
        await wait_for(self._answered, self._asked_at + 2 * BRIEF_SECONDS - time.monotonic())
        self._answered.set()
        while self.held:
            await self._bus.publish(self.held.popleft().reply, b"-NAK")

    async def keep_holding(self) -> None:
        """Tells NATS that the held messages are being worked on, until it is cancelled."""
        while not is_being_cancelled():
            await asyncio.sleep(SILENCE_SECONDS / 5)
            for message in list(self.held):
                await self._bus.publish(message.reply, b"+WPI")

    def _check_status(self) -> None:
        headers = self._status.headers if self._status else None
        if headers and headers.get("Status") not in _NOTHING_MORE:
            raise ConnectionError(f"NATS answered {headers.get('Status')} {headers.get('Description', '')}")

    async def _receive(self, message: Msg) -> None:
        if message.reply:
            self.held.append(message)
            self.behind = message.metadata.num_pending
            if len(self.held) >= self._batch:
                self._answered.set()
        elif message.subject == f"{self._inbox}.{self._pulls}":
            self._status = message
            self._answered.set()
