"""proto/ and docs/protocol.md say what the code does."""

import inspect
import json
import re
from pathlib import Path
from typing import get_args

import jsonschema
import pytest
from referencing import Registry
from referencing.jsonschema import DRAFT7

from jobyard.messages import asyncapi, declarations, flows, leases, subjects, subscribers
from jobyard.messages.proto import schemas
from jobyard_overview.proto import openapi_file
from tests.support.node import npm_ci
from tests.support.processes import ROOT


def test_the_files_in_proto_are_those_that_the_code_gives():
    folder = ROOT / "proto"
    on_disk = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.json")}
    wanted = schemas() | {"openapi.json": openapi_file()}
    stale = [name for name in sorted(on_disk | wanted) if on_disk.get(name) != wanted.get(name)]
    assert not stale, "run `make proto`"


def test_the_asyncapi_document_is_valid_and_its_references_lead_somewhere():
    document = asyncapi.document()
    specs = npm_ci(Path(__file__).parent) / "@asyncapi/specs/schemas"
    schema = json.loads((specs / f"{document['asyncapi']}-without-$id.json").read_text())
    validator = jsonschema.Draft7Validator(schema, registry=Registry())
    validator.validate(document)
    resolver = Registry().resolver_with_root(DRAFT7.create_resource(document))
    for reference in set(re.findall(r'"\$ref": "(.*?)"', json.dumps(document))):
        assert resolver.lookup(reference).contents
    document["components"]["schemas"]["Offer"]["type"] = "nonsense"
    assert not validator.is_valid(document)


def test_the_asyncapi_document_has_every_subject():
    addresses = [each["address"] for each in asyncapi.document()["channels"].values() if each["address"]]
    patterns = [re.sub(r"\\\{\w+\\\}", "[^.]+", re.escape(address)) for address in addresses]
    verbs = {
        "scheduler": subjects.SchedulerVerb,
        "client": subjects.ClientVerb,
        "settings": subjects.SettingsVerb,
    }
    made = ["jobyard.events.system.job.x.queued", subjects.subscriber("x", None)]
    for name, make in inspect.getmembers(subjects, inspect.isfunction):
        if name in verbs:
            made += [make("system", verb) for verb in get_args(verbs[name])]
        elif name == "consumer":
            made.append(make("x", made[0]))
        elif name not in ("app_of", "subscribed_app", "inbox"):
            made.append(make(*["x"] * len(inspect.signature(make).parameters)))
    assert [each for each in made if not any(re.fullmatch(pattern, each) for pattern in patterns)] == []
    assert len(made) == len(addresses)


@pytest.mark.parametrize(
    "kind",
    [
        *(declarations.Declaration, declarations.Declared, leases.Server, leases.Offer),
        *(leases.Assignment, leases.Lease, leases.Report, leases.LogLine, leases.Outcome),
        *(flows.Call, flows.Answer, subscribers.Fetch, subscribers.Fetched),
    ],
)
def test_the_protocols_page_has_each_field_of_each_message(kind):
    section = (ROOT / "docs/protocol.md").read_text().split(f"\n### {kind.__name__}\n")[1].split("\n#")[0]
    named = {
        name for cell in re.findall(r"^\| (`.*?) \|", section, re.M) for name in re.findall(r"\w+", cell)
    }
    kinds = get_args(leases.OutcomeKind) if kind is leases.Outcome else ()
    assert named == {*kind.__struct_fields__, *kinds}
