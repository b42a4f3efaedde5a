"""Sends batches one after another, which keeps the rows in order, and counts how far it has come."""

import re
import secrets
from array import array
from collections.abc import Callable, Iterable

from jobyard.client.http import Api
from jobyard.errors import Refused, Unavailable
from jobyard.messages.api import BatchIds
from jobyard.messages.codec import decode
from jobyard_cli.fan_out.spool import Batch


class Sending:
    def __init__(self) -> None:
        self.ids = array("q")
        self.existing = 0
        self.unsure = 0
        """Rows that are sent and not answered, and so may or may not be stored."""

    async def send(self, api: Api, batches: Iterable[Batch], show: Callable[[int], None]) -> None:
        for batch in batches:
            self.unsure = len(batch.lines)
            try:
                answer = await api.call("POST", "/jobs/batch", batch.body, key=secrets.token_hex(12))
            except Unavailable:
                raise
            except Refused as refusal:
                self.unsure = 0
                raise type(refusal)(_by_line(str(refusal), batch)) from None
            stored = decode(answer.body, BatchIds)
            self.ids.extend(stored.ids)
            self.existing += len(stored.existing)
            self.unsure = 0
            show(len(self.ids))


def _by_line(message: str, batch: Batch) -> str:
    return re.sub(r"^jobs\[(\d+)\]", lambda entry: f"line {batch.lines[int(entry[1])]}", message)
