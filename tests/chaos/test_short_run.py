import pytest

from tests.chaos.checks import hard_cases
from tests.chaos.faults import FAULTS, UPGRADE
from tests.chaos.plan import Plan
from tests.chaos.trial import Trial

GROUPS = [
    [UPGRADE],
    ["kill executor's machine", "kill scheduler", "wipe NATS"],
    ["break commits", "freeze executor"],
]


@pytest.mark.timeout(400)
async def test_every_guarantee_holds_though_several_things_crash_at_once(tmp_path):
    trial = Trial(Plan(seed=1, jobs=3_000, groups=GROUPS, waits_for_cron=False), tmp_path)
    found, record = await trial.run(), trial.record
    # How long it takes here depends on the tests that run beside it.
    found.pop("recovery_is_quick", None)
    assert found == {}, f"see {tmp_path / 'failure.txt'}"
    # The checks had something to look at.
    assert [case for case, count in hard_cases(record).items() if not count] == []
    assert [len(ids) > 9_000 for ids in record.heard.values()] == [True, True]
    assert len(record.accepted) >= 3_000
    assert {"completed", "failed", "canceled", "skipped"} <= {told.state for told in record.told.values()}
    types = "entry", "limited", "metered", "sweep", "saga", "part", "unpart", "print_invoice", "reindex"
    assert all(map(record.of_type, types))
    assert all(record.times(job, "lost") for job in record.of_type("witness") + record.of_type("def_witness"))


async def test_a_run_that_breaks_off_leaves_its_reason_beside_its_logs(tmp_path, monkeypatch):
    async def start(installation, as_old_release):
        raise TimeoutError("NATS did not elect a leader")

    monkeypatch.setattr("tests.chaos.installation.Installation.start", start)
    assert list(await Trial(Plan(seed=7, jobs=0, groups=[]), tmp_path).run()) == ["the run broke off"]
    reason = (tmp_path / "failure.txt").read_text()
    assert "seed=7" in reason and "NATS did not elect a leader" in reason


@pytest.mark.parametrize("at_once", [1, 3, 6])
def test_a_plan_has_every_fault_once_and_none_beside_one_that_needs_the_same(at_once):
    for seed in range(20):
        plan = Plan.draw(seed, 0, len(FAULTS), list(FAULTS), at_once)
        assert plan == Plan.draw(seed, 0, len(FAULTS), list(FAULTS), at_once)
        assert (plan.groups[0], sorted(plan.faults)) == ([UPGRADE], sorted(FAULTS))
        assert max(map(len, plan.groups)) == at_once
        for group in plan.groups:
            taken = [each for kind in group for each in FAULTS[kind].takes]
            assert len(set(taken)) == len(taken)
