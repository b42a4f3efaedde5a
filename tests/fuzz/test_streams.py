"""Readers of a socket get their bytes in pieces of any size, and the socket may close anywhere."""

import asyncio
from datetime import UTC, datetime
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobyard.messages.leases import LogLine
from jobyard_executor.children.frames import FromChild, frame
from jobyard_executor.children.process import Child
from jobyard_scheduler.events.publisher import NotStored, _count_acknowledgements

CUTS = st.lists(st.integers(0, 300), max_size=8)
STORED = b'MSG _INBOX.a 1 36\r\n{"stream":"JOBYARD_EVENTS","seq":17}\r\n'
REFUSALS = [
    b'MSG _INBOX.a 1 58\r\n{"error":{"code":503},"stream":"JOBYARD_EVENTS","seq":0}\r\n',
    b"HMSG _INBOX.a 1 16 16\r\nNATS/1.0 503\r\n\r\n\r\n",
    b"-ERR 'Permissions Violation'\r\n",
]
CHATTER = [b"PING\r\n", b'INFO {"server_name":"a"}\r\n']


def reading(data, cuts, read):
    """What `read(reader)` gives when the data comes in pieces, and then ends."""

    async def run():
        reader = asyncio.StreamReader()
        reading = asyncio.create_task(read(reader))
        for start, end in pairwise([0, *sorted(cuts), len(data)]):
            reader.feed_data(data[start:end])
            await asyncio.sleep(0)
        reader.feed_eof()
        return await reading

    return asyncio.run(run())


@given(st.lists(st.sampled_from([STORED] * 4 + CHATTER)), st.sampled_from([b"", *REFUSALS]), CUTS, st.data())
def test_events_count_as_stored_only_if_each_has_its_whole_acknowledgement(answers, refusal, cuts, data):
    count, whole = answers.count(STORED), b"".join(answers)

    def wait_for(missing, received):
        writer = SimpleNamespace(write=lambda _: None)
        reading(received, cuts, lambda reader: _count_acknowledgements(reader, writer, missing))

    wait_for(count, whole)
    with pytest.raises(ConnectionError, match="error|503|-ERR" if refusal else "closed"):
        wait_for(count + 1, whole + refusal + STORED[: data.draw(st.integers(0, len(STORED) - 1))])


@given(CUTS)
def test_a_duplicate_counts_as_stored_only_if_it_has_a_sequence_number(cuts):
    def wait_for(sequence):
        answer = (
            b'MSG _INBOX.a 1 53\r\n{"stream":"JOBYARD_EVENTS", "seq":%d,"duplicate": true}\r\n' % sequence
        )
        reading(answer, cuts, lambda reader: _count_acknowledgements(reader, None, 1))

    wait_for(7)
    with pytest.raises(NotStored):
        wait_for(0)


LINES = st.builds(LogLine, st.just(0), st.just(datetime.now(UTC)), st.text(), st.text(), st.text())
FROM_CHILD = st.builds(
    FromChild,
    progress=st.none() | st.tuples(st.floats(0, 1), st.none() | st.text()),
    line=st.none() | LINES,
)


@given(st.lists(FROM_CHILD, min_size=1, max_size=3), CUTS, st.integers(0, 6))
def test_a_childs_frames_arrive_whole_and_one_that_its_death_cuts_short_not_at_all(messages, cuts, lost):
    data, received = b"".join(map(frame, messages)), []

    async def receive_all(reader):
        while True:
            received.append(await Child.receive(SimpleNamespace(_reader=reader, _arriving=0)))

    with pytest.raises(asyncio.IncompleteReadError):
        reading(data[: len(data) - lost], cuts, receive_all)
    assert received == (messages[:-1] if lost else messages)
