"""A child's link to its executor, which any of a handler's threads may use."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

import msgspec

from jobyard.context import Running
from jobyard.messages.leases import Lease
from jobyard_executor.children.frames import LENGTH_BYTES, FromChild, ToChild, frame

_decode = msgspec.json.Decoder(ToChild).decode


class Link:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._socket.set_inheritable(False)
        self._pid = os.getpid()
        self._sending, self._asking = threading.RLock(), threading.Lock()
        self._received: SimpleQueue[ToChild | None] = SimpleQueue()
        self._sender: int | None = None
        """The thread that is in the middle of a message."""
        self._after_message: Callable[[], None] | None = None
        self.on_news: Callable[[ToChild], None] = lambda _: None
        """Gets what comes unasked, on the link's own thread."""
        self.stopped_token: int | None = None
        """Of the last attempt that the executor has stopped, which may not have begun here yet."""
        threading.Thread(target=self._read, name="executor", daemon=True).start()

    def _read(self) -> None:
        with suppress(OSError), self._socket.makefile("rb") as reader:
            while length := int.from_bytes(reader.read(LENGTH_BYTES)):
                message = _decode(reader.read(length))
                self.stopped_token = message.stop or self.stopped_token
                if message.deadlock or message.stop:
                    self.on_news(message)
                else:
                    self._received.put(message)
        self._received.put(None)

    def next_lease(self) -> Lease | None:
        """None once the executor has no more use for this process."""
        message = self._received.get()
        return message.lease if message else None

    def ask(self, message: FromChild) -> ToChild | None:
        """Waits for the answer. While a handler runs, no lease comes from the executor."""
        if os.getpid() != self._pid:
            return None
        with self._asking:
            self.send(message)
            return self._received.get()

    def send(self, message: FromChild, during: object = None) -> None:
        """With `during`, the message is dropped unless that attempt is still running."""
        # A process that a handler forks must not write between this one's bytes.
        if os.getpid() != self._pid:
            return
        with self._sending:
            # Under the lock, because what follows an attempt's outcome is read as the next one's.
            if during is None or during is Running.in_process:
                self._sender = threading.get_ident()
                try:
                    self._socket.sendall(frame(message))
                finally:
                    self._sender = None
                if call := self._after_message:
                    self._after_message = None
                    call()

    def between_messages(self, call: Callable[[], None]) -> None:
        """For a signal handler that raises, which must not break off a message of its thread."""
        if self._sender == threading.get_ident():
            self._after_message = call
        else:
            call()
