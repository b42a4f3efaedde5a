import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobyard import Invalid
from jobyard.messages.definitions import Overrides, TenantOverrides
from jobyard_cli.settings_file import read_overrides, write_overrides

CLEAN = """app: office
settings:
  fair: false
tasks:
  sync:
    every: "00:15:00"
    error_window: "12:00:00"
    enabled: true
    min_runs: 4
"""


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "  # why\n\n").encode(),
        CLEAN.replace('"', "").encode(),
        b"%YAML 1.1\n---\n" + CLEAN.replace('"', "").encode() + b"---\n",
        CLEAN.replace("false", "no").replace("true", "Yes").encode(),
        CLEAN.replace("false", '"OFF"').replace(": 4", ': "4"').encode(),
        CLEAN.replace("error_window", "Error-Window").replace("tasks", "TASKS").encode(),
        (CLEAN + "    cron:\n    title: ~\ntypes:\n").encode(),
        CLEAN.replace("    enabled: true", "    <<: {enabled: true, min_runs: 9}").encode(),
    ],
    ids=range(11),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(data):
    sync = {"every": "00:15:00", "error_window": "12:00:00", "enabled": True, "min_runs": 4}
    assert read_overrides(data, None) == Overrides(
        app="office", settings={"fair": False}, tasks={"sync": sync}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace('"00:15:00"', "15:00"), 'line 6: every: "15:00" is ambiguous'),
        (
            CLEAN.replace("min_runs", "min_rnus"),
            'line 9: unknown setting "min_rnus": the nearest is "min_runs"',
        ),
        (CLEAN.replace("tasks", "taks"), 'line 4: unknown key "taks": the nearest is "tasks"'),
        (CLEAN + "    min_runs: 5\n", 'line 10: "min_runs" is given twice'),
        (CLEAN + "    cron: */5 * * * *\n", "line 10, .*put quotes around"),
        (CLEAN.replace("  fair", "\tfair"), "line 3, .*Indent with spaces"),
        ("# nothing\n", "holds 0 YAML documents"),
        ("tasks: {}", "names no app"),
        ("app: a\ntasks: " + "[" * 600, "not YAML"),
        (CLEAN.ljust(512 * 1024 + 1, "#"), "limit of 512 KiB"),
    ],
    ids=range(10),
)
def test_what_cannot_be_read_for_certain_is_refused_with_its_line(text, message):
    with pytest.raises(Invalid, match=message):
        read_overrides(text.encode(), None)


def test_a_file_of_512_kib_is_read():
    assert read_overrides(CLEAN.ljust(512 * 1024, "#").encode(), None) == read_overrides(CLEAN.encode(), None)


NAMES = st.sampled_from(["no", "null", "007", "1_000", "true", "-"])


@given(
    NAMES,
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1) | NAMES | st.just("12:00"),
)
def test_an_export_reads_back_as_it_was(name, title):
    overrides = Overrides(
        app=name,
        types={"push": {"limit": ["crm", name]}},
        tasks={name: {"title": title, "every": "12:00:00", "failure_threshold": 12.5}},
        tenants={
            title[:256]: TenantOverrides(settings={"tenant_max_waiting": 9}, limits={name: {"rate": "5/1m"}})
        },
    )
    assert read_overrides(write_overrides(overrides).encode(), None) == overrides


async def test_overrides_are_exported_and_applied_whole_or_not_at_all(yard):
    await yard.with_task(every="1h")
    await yard.ok("PATCH", "/apps/office/types/report/settings", {"attempts": 2})
    _, exported = await yard.command("settings", "export", "office")
    file = yard.folder / "office.yaml"
    file.write_text(CLEAN)
    code, output = await yard.command("settings", "apply", file, "--dry-run")
    assert (
        code,
        ["type", "report", "attempts", "2", "(default)"] in map(str.split, output.splitlines()),
    ) == (0, True)
    file.write_text(CLEAN + "  snyc: {enabled: no}")
    assert await yard.command("settings", "apply", file) == (
        1,
        'Error: unknown task "snyc": the nearest is "sync"\n',
    )
    assert (await yard.command("settings", "export", "office"))[1] == exported
    file.write_text(CLEAN)
    assert json.loads((await yard.command("settings", "apply", "office", file, "--json"))[1])["count"] == 6
    assert (await yard.get("/apps/office/tasks/sync"))["settings"]["every"] == "00:15:00"
