"""The AsyncAPI 3 document of the NATS subjects, as the shared services see them."""

import re
from importlib.metadata import version
from typing import Any

import msgspec

from jobyard.messages import subjects
from jobyard.messages.channels import CHANNELS, PARAMETERS
from jobyard.messages.codec import describe_custom
from jobyard.messages.declarations import Declaration
from jobyard.messages.replies import Reply


def document() -> dict[str, Any]:
    payloads = {name: channel.payload for name, channel in CHANNELS.items()}
    answers = {
        f"{name}Reply": Reply[channel.answer]  # type: ignore[name-defined]
        for name, channel in CHANNELS.items()
        if channel.answer
    }
    messages, schemas = _messages(payloads | answers)
    channels = {name: _channel(each.address, {name: messages[name]}) for name, each in CHANNELS.items()}
    channels["inbox"] = {
        "address": None,
        "description": f"A request's reply subject: below {subjects.inbox('APP')}, or for a service, _INBOX.",
        "messages": {name: messages[name] for name in answers},
    }
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Jobyard over NATS",
            "version": version("jobyard"),
            "description": "What the shared services send and receive. docs/protocol.md says in what order.",
        },
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": {name: _operation(name) for name in CHANNELS},
        "components": {"schemas": schemas},
    }


def _messages(kinds: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    payloads, schemas = msgspec.json.schema_components(
        kinds.values(), schema_hook=describe_custom, ref_template="#/components/schemas/{name}"
    )
    messages = {
        name: {"payload": _in_draft_7(payload)} for name, payload in zip(kinds, payloads, strict=True)
    }
    for name, kind in kinds.items():
        if kind is bytes:
            messages[name] = {"contentType": "text/plain", "payload": {"type": "string"}}
        elif kind is Declaration:
            messages[name]["contentType"] = "application/gzip"
    return messages, _in_draft_7(schemas)


def _channel(address: str, messages: dict[str, Any]) -> dict[str, Any]:
    parameters = {name: {"description": PARAMETERS[name]} for name in re.findall(r"\{(\w+)\}", address)}
    return {"address": address, "messages": messages} | ({"parameters": parameters} if parameters else {})


def _operation(name: str) -> dict[str, Any]:
    def on(channel: str, message: str) -> dict[str, Any]:
        place = f"#/channels/{channel}"
        return {"channel": {"$ref": place}, "messages": [{"$ref": f"{place}/messages/{message}"}]}

    channel = CHANNELS[name]
    operation = {"action": "send" if channel.is_published else "receive", "summary": channel.summary}
    return operation | on(name, name) | ({"reply": on("inbox", f"{name}Reply")} if channel.answer else {})


def _in_draft_7(schema: Any) -> Any:
    """AsyncAPI reads an older JSON Schema than msgspec writes, and has a `discriminator` of another shape."""
    if isinstance(schema, list):
        return [_in_draft_7(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    older = {key: _in_draft_7(value) for key, value in schema.items() if key != "discriminator"}
    if "prefixItems" in older:
        older["additionalItems"], older["items"] = older.get("items", True), older.pop("prefixItems")
    return older
