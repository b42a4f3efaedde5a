"""Writes each message's JSON Schema and the AsyncAPI document: `python -m jobyard.messages.proto FOLDER`."""

import inspect
import json
import re
import sys
from pathlib import Path

import msgspec

from jobyard.messages import (
    api,
    asyncapi,
    changes,
    commands,
    declarations,
    definitions,
    events,
    figures,
    flows,
    jobs,
    leases,
    presence,
    reading,
    replies,
    settings,
    steps,
    subscribers,
    tenants,
    tokens,
)
from jobyard.messages.codec import describe_custom

_MODULES = (
    api,
    changes,
    commands,
    declarations,
    definitions,
    events,
    figures,
    flows,
    jobs,
    leases,
    presence,
    reading,
    replies,
    settings,
    steps,
    subscribers,
    tenants,
    tokens,
)
_BASES = (commands.Command, commands.TaskCommand, changes.Edit, flows.Read, settings.Settings)


def as_file(document: object) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def schemas() -> dict[str, str]:
    """Each file's text, by its path within the folder."""
    files = {"asyncapi.json": as_file(asyncapi.document())}
    for module in _MODULES:
        for name, kind in inspect.getmembers(module, inspect.isclass):
            if issubclass(kind, msgspec.Struct) and kind.__module__ == module.__name__ and kind not in _BASES:
                schema = msgspec.json.schema(kind, schema_hook=describe_custom)
                stem = re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
                path = f"{module.__name__.rpartition('.')[2]}/{stem}.json"
                dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
                files[path] = as_file(dialect | schema)
    return files


def write(folder: Path) -> None:
    for stale in folder.glob("*/*.json"):
        stale.unlink()
    for path, text in schemas().items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
