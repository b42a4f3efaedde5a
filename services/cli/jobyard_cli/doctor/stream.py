"""Checks that JetStream can keep the events: the account's limits, and the stream's own."""

import json
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from nats.aio.client import Client
from nats.errors import NoRespondersError

from jobyard import limits
from jobyard.bus import Bus
from jobyard.messages.events import STREAM
from jobyard_cli.doctor.findings import Check, Finding, clock, fail, not_yet, ok, warn
from jobyard_cli.doctor.nats_rights import WRITE_USERS, may_publish
from jobyard_scheduler.events.stream import KEPT_BYTES, SMALLER_BYTES, SUBJECTS
from jobyard_server.runtime import environment

_ACCOUNT = "$JS.API.INFO"
_NO_STREAM = 10059
_EDIT = f"run: nats stream edit {STREAM}"

_Json = dict[str, Any]


async def check_stream(bus: Bus, *, must_run: bool) -> Check:
    client, wanted = await bus.client(), environment.stream_replicas()
    is_cluster = bool(client._server_info.get("cluster"))
    asked_at = time.time()
    stream = await _ask(client, f"$JS.API.STREAM.INFO.{STREAM}")
    if (error := stream.get("error")) and error.get("err_code") != _NO_STREAM:
        remedy = "turn JetStream on for the server and the account; in a cluster, most servers must be up"
        yield fail(f"JetStream cannot be used: {error.get('description')}", remedy)
        return
    if "ts" in stream:
        yield clock(datetime.fromisoformat(stream["ts"]).timestamp(), asked_at, time.time())
    if error:
        yield not_yet(f"there is no stream {STREAM} yet", "a scheduler makes it", must_run=must_run)
    else:
        for finding in list(_faults(stream["config"])) or [ok(f"the stream keeps {_size(stream['config'])}")]:
            yield finding
    if finding_of_replicas := _replicas(stream, wanted, is_cluster=is_cluster):
        yield finding_of_replicas
    if await may_publish(bus, _ACCOUNT, "_INBOX"):
        yield _room(await _ask(client, _ACCOUNT), stream.get("config"), wanted or 1)
    else:
        yield warn("the user may not read the account's limits", WRITE_USERS)


async def _ask(client: Client, subject: str) -> _Json:
    try:
        return dict(json.loads((await client.request(subject, timeout=4)).data))
    except (NoRespondersError, TimeoutError):
        return {"error": {"description": "it does not answer"}}


def _size(config: _Json) -> str:
    return f"up to {_mib(config['max_bytes'])}" if config["max_bytes"] > 0 else "any amount"


def _mib(size: int) -> str:
    return f"{size // limits.MIB:,} MiB"


def _faults(config: _Json) -> Iterator[Finding]:
    if SUBJECTS not in config.get("subjects", ()):
        yield fail("the stream does not take Jobyard's events", f"{_EDIT} --subjects='{SUBJECTS}'")
    if 0 < config["max_msg_size"] < limits.MESSAGE_BYTES:
        words = f"the stream refuses events of over {config['max_msg_size']:,} bytes"
        yield fail(words, f"{_EDIT} --max-msg-size=-1")
    if config.get("sealed"):
        yield fail(
            "the stream is sealed", f"delete it with `nats stream rm {STREAM}`: a scheduler makes another"
        )
    elif config["discard"] != "old":
        yield fail("once the stream is full, it refuses new events", f"{_EDIT} --discard=old")
    if config.get("no_ack"):
        yield fail("the stream does not confirm what it stores", f"{_EDIT} --ack")


def _replicas(stream: _Json, wanted: int | None, *, is_cluster: bool) -> Finding | None:
    if not is_cluster:
        words = f"JOBYARD_STREAM_REPLICAS is {wanted}, and this server is in no cluster"
        return fail(words, "leave it out, or use a cluster") if wanted and wanted > 1 else None
    count = stream["config"]["num_replicas"] if "config" in stream else wanted or 1
    if wanted and count != wanted:
        words = f"JOBYARD_STREAM_REPLICAS is {wanted}, and the stream has {count}"
        return fail(words, "give every scheduler that number, and the cluster that many servers")
    followers = stream.get("cluster", {}).get("replicas", ())
    if down := [each["name"] for each in followers if each.get("offline")]:
        return fail(f"the stream's replica on {', '.join(down)} is offline", "start that NATS server")
    if behind := [each["name"] for each in followers if not each.get("current")]:
        return warn(f"the stream's replica on {', '.join(behind)} is behind", "if it stays so, see its log")
    if count == 1:
        return warn("only one server of the cluster keeps the stream", "set JOBYARD_STREAM_REPLICAS=3")
    return ok(f"the stream has {count} replicas") if "config" in stream else None


def _room(account: _Json, config: _Json | None, replicas: int) -> Finding:
    if "error" in account:
        return warn("the account's limits could not be read", "see the NATS server's log")
    replicas = config["num_replicas"] if config else replicas
    # An account has one set of limits, in which each replica counts, or a set for each number of replicas.
    tiers = account.get("tiers")
    if not (tier := tiers.get(f"R{replicas}") if tiers else account):
        remedy = f"set JOBYARD_STREAM_REPLICAS to {' or '.join(name[1:] for name in sorted(tiers or ()))}"
        return fail(f"the account allows no stream with replicas={replicas}", remedy)
    most, copies = tier["limits"], 1 if tiers else replicas
    storage = most["max_storage"] // copies if most["max_storage"] >= 0 else None
    if config:
        if storage is not None and not 0 < config["max_bytes"] < storage:
            words = f"the stream can fill the account's {_mib(storage)}, and would then take no more events"
            return fail(words, f"{_EDIT} --max-bytes={storage * 3 // 4}")
        return ok("the account has room for the stream")
    if 0 < most["max_streams"] <= tier["streams"]:
        return fail("the account has all the streams that it may", "raise its limit, or delete a stream")
    taken = max(tier.get("reserved_storage", 0), tier["storage"]) // copies
    room = KEPT_BYTES if storage is None else max(storage - taken, 0)
    if most.get("storage_max_stream_bytes", 0) > 0:
        room = min(room, most["storage_max_stream_bytes"])
    if room >= KEPT_BYTES:
        return ok("the account has room for the stream")
    words = f"the account has room for a stream of only {_mib(room)}"
    return (fail if room < SMALLER_BYTES[-1] else warn)(words, "give it 2 GiB of storage for each replica")
