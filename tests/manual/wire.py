"""Plays the messages of a `nats` block to real services, and compares their answers with the block's."""

import gzip
import json
import re

import nats

# The services choose these, so the page's are made up.
_CHOSEN = ("job_id", "token", "ids", "created_at")


async def play(block, url):
    found = re.findall(r"^([→←]) (its reply subject|\S+) +(gzip of )?((?:.|\n )+)", block.text, re.MULTILINE)
    assert len(found) == len(re.findall(r"^\S", block.text, re.MULTILINE))
    chosen = {}
    async with await nats.connect(url) as client:
        reply = client.new_inbox()
        heard = {
            subject: await client.subscribe(reply if " " in subject else subject)
            for subject in {subject for arrow, subject, _, _ in found if arrow == "←"}
        }
        for arrow, subject, zipped, text in found:
            if arrow == "→":
                body = json.dumps(json.loads(text, object_hook=lambda o: _with(chosen, o))).encode()
                await client.publish(subject, gzip.compress(body) if zipped else body, reply)
            else:
                answer = (await heard[subject].next_msg(30)).data
                real = json.loads(answer, object_hook=lambda o: _noting(chosen, o))
                assert real == json.loads(text, object_hook=lambda o: _with(chosen, o)), answer


def _noting(chosen, fields):
    chosen.update((name, fields[name]) for name in _CHOSEN if name in fields)
    # The installation exports traces, and the page's does not.
    return {name: value for name, value in fields.items() if name != "traceparent"}


def _with(chosen, fields):
    return {name: chosen.get(name, value) for name, value in fields.items()}
