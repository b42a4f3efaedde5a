"""docs/reference.md says what the code does."""

import ast
import inspect
import re
from datetime import timedelta
from typing import get_args

import pytest

import jobyard
from jobyard import App, Context, Invalid, Job, JobType, limits
from jobyard.durations import Duration
from jobyard.layers import checked
from jobyard.mail_addresses import MOST_RECIPIENTS
from jobyard.messages import settings
from jobyard.messages.events import STREAM
from jobyard.messages.fields import State
from jobyard.options import JobKeywords
from jobyard_overview.dashboard.words import CAUSES, ENDINGS
from jobyard_overview.events.old_places import BOOKMARKS
from tests.manual.pages import Page
from tests.support.processes import ROOT

REFERENCE = Page(ROOT / "docs/reference.md")
OWNERS = {"app": App, "job_type": JobType, "job": Job, "ctx": Context, "": jobyard}


def spans(*cells):
    return re.findall(r"`(.*?)`", " ".join(cells))


def names_under(heading):
    return spans(*(row[0] for row in REFERENCE.rows(heading)))


def parameters_of(function):
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(bare))


def test_it_has_every_public_name_with_its_parameters():
    listed = set()
    for span in names_under("Python"):
        if not span.startswith("jobyard."):
            awaited, owner, name, given = re.fullmatch(r"(await )?@?(?:(\w+)\.)?(\w+)(.*)", span).groups("")
            listed.add((owner, name))
            if given:
                member = getattr(OWNERS[owner], name)
                written, real = (re.sub(r"\*\*\w+", "**", each) for each in (given, parameters_of(member)))
                assert written.replace('"', "'") == real, span
                assert bool(awaited) == inspect.iscoroutinefunction(member), span
                is_async = bool(awaited) or inspect.isasyncgenfunction(member)
                assert hasattr(OWNERS[owner], f"{name}_sync") == (is_async and name != "close"), span
    public = {("job", "id"), ("job", "existing")} | {
        (owner, name)
        for owner, kind in OWNERS.items()
        for name in (dir(kind) if kind is Context else vars(kind) if owner else kind.__all__)
        if not name.startswith("_") and not name.endswith("_sync")
    }
    # The executor's, and the classes that head the tables.
    assert {name for _, name in public - listed} == {
        *("declaration", "Context", "Event", "Job", "JobInfo", "JobType", "JobyardError")
    }
    assert listed <= public


@pytest.mark.parametrize(
    ("heading", "kind", "inherited"),
    [
        ("Of an app", settings.SystemSettings, ()),
        ("Of a job type", settings.TypeSettings, ()),
        ("Of a task", settings.TaskSettings, settings.RunSettings.__struct_fields__),
        ("Of a queue", settings.QueueSettings, ()),
        ("Of a shared limit", settings.LimitSettings, ()),
    ],
)
def test_it_has_every_setting_with_its_default_and_range(heading, kind, inherited):
    assert {*names_under(heading), *inherited} == set(kind.__struct_fields__)
    for cells in REFERENCE.rows(heading):
        name, default = spans(*cells[:2])
        assert checked({name: ast.literal_eval(default)}, kind) == kind(), name
        if span := re.match(r"`(.*?)` to `(.*?)`", cells[2]):
            for end, outward in zip(map(ast.literal_eval, span.groups()), (-1, 1), strict=True):
                checked({name: end}, kind)
                if isinstance(end, str):
                    past = f"{(Duration.parse(end) / timedelta(milliseconds=1)) + outward:.0f}ms"
                else:
                    past = end + outward
                with pytest.raises(Invalid):
                    checked({name: past}, kind)


def test_it_has_every_option_state_and_reason():
    assert set(names_under("Options of a job")) == set(JobKeywords.__annotations__)
    reasons = {spans(state)[0]: set(spans(cell)) for state, cell in REFERENCE.rows("States and reasons")}
    assert tuple(reasons) == get_args(State)
    assert reasons.pop("waiting") == set(CAUSES)
    assert set().union(*reasons.values()) == {*ENDINGS, "dependency"}


def test_it_has_every_variable_that_the_code_names():
    source = "".join(
        path.read_text() for part in ("shared", "services") for path in ROOT.glob(f"{part}/**/*.py")
    )
    named = set(re.findall(r"JOBYARD_[A-Z_]+", source)) - {STREAM, BOOKMARKS}
    assert set(names_under("Variables")) == {*named, "OTEL_*"}


def test_its_limits_are_the_codes():
    stated = dict(REFERENCE.rows("Limits"))
    for what, numbers in {
        "Arguments, result": [limits.VALUE_BYTES // limits.KIB, limits.VALUE_DEPTH],
        "A batch over HTTP or SQL": [limits.BATCH_JOBS, limits.BATCH_BYTES // limits.MIB],
        "Dependencies": [limits.DEPENDENCIES],
        "A job's log": [limits.LOG_BYTES // limits.MIB],
        "An error, a traceback": [limits.ERROR_CHARS, limits.TRACEBACK_CHARS],
        "Tenant, owner, keys, each label": [limits.TEXT_CHARS, limits.LABELS],
        "Description, link, note": [limits.NOTE_CHARS],
        "A flow": [limits.FLOW_CALLS, limits.FLOW_BYTES // limits.MIB, limits.VALUE_BYTES // limits.KIB],
        "Children": [limits.CHILDREN],
        "Signals": [limits.UNTAKEN_SIGNALS, limits.AWAITED_SIGNALS],
        "A page of a list": [limits.PAGE_ROWS],
        "`notify`": [MOST_RECIPIENTS],
    }.items():
        assert re.findall(r"\d+", stated[what].replace(",", ""))[: len(numbers)] == list(map(str, numbers))


def test_its_sql_functions_are_the_schemas():
    schema = "".join(path.read_text() for path in ROOT.glob("shared/jobyard_server/schema/*.sql"))
    for span in names_under("SQL"):
        name, _, given = span.removesuffix(")").partition("(")
        declared = re.search(rf"CREATE FUNCTION {re.escape(name)}\((.*)\)", schema)[1]
        assert [each.split()[0] for each in declared.split(",")] == given.split(", ")
