from tests.support import django_six
from tests.support.processes import ROOT

PROJECT = {"PYTHONPATH": str(ROOT / "tests/shared"), "DJANGO_SETTINGS_MODULE": "newsroom.settings"}


async def test_one_setting_makes_djangos_tasks_job_types_with_results_signals_and_priorities(yard):
    await django_six.executor(yard, **PROJECT)
    program = django_six.start(yard, "-m", "newsroom.checks", **PROJECT)
    assert await program.exit_code() == 0, program.output
    later, failed, described, added = (await yard.get("/jobs", app="newsroom"))["items"]
    assert (added["type"], added["attempts"], added["priority"]) == ("newsroom-tasks-add", 1, 40)
    assert (later["priority"], described["labels"]) == (100, {"queue": "mail"})
    assert [sorted(yard.marks(job["id"])) for job in (added, described, failed)] == [
        *[["READY", "RUNNING", "SUCCESSFUL"]] * 2,
        ["FAILED", "FAILED", "READY", "RUNNING", "RUNNING"],
    ]
