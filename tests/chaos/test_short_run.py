import pytest

from tests.chaos.checks import violations
from tests.chaos.trial import Plan, Trial

FAULTS = ["kill scheduler", "freeze executor", "wipe NATS", "kill executor's machine", "crash PostgreSQL"]


@pytest.mark.timeout(400)
async def test_every_guarantee_holds_though_one_thing_after_another_crashes(tmp_path):
    trial = Trial(Plan(seed=1, jobs=3_000, faults=FAULTS), tmp_path)
    await trial.run()
    record = trial.record
    assert violations(record) == {}
    assert trial.logged_errors == []
    # The checks had something to look at.
    assert [len(ids) > 9_000 for ids in record.heard.values()] == [True, True]
    assert len(record.accepted) >= 3_000
    assert {"completed", "failed", "canceled", "skipped"} <= {told.state for told in record.told.values()}
    assert all(map(record.of_type, ("entry", "limited", "metered", "sweep", "saga", "part", "unpart")))
    assert all(record.times(job, "lost") for job in record.of_type("witness"))
