"""What a user of `django.tasks` expects. It needs Django 6, and so runs as a program of its own."""

import asyncio
import json
import time
from datetime import timedelta

import django
from django.tasks import default_task_backend
from django.tasks.exceptions import TaskResultDoesNotExist, TaskResultMismatch
from django.test import SimpleTestCase
from django.utils import timezone

from jobyard import JobFailed

django.setup()

from newsroom import tasks  # noqa: E402

raises = SimpleTestCase().assertRaises


def finished(result):
    while not result.is_finished:
        time.sleep(0.02)
        result.refresh()
    return result


added = tasks.add.enqueue(1, 2, start=4)
assert (added.status, added.args, added.kwargs) == ("READY", [1, 2], {"start": 4})
assert (finished(added).status, added.return_value, added.attempts, added.errors) == ("SUCCESSFUL", 7, 1, [])
assert added.enqueued_at <= added.started_at == added.last_attempted_at <= added.finished_at
assert default_task_backend.get_result(added.id).task == tasks.add

describe = tasks.describe_this_attempt_of_a_task_whose_path_is_longer_than_a_name
described = finished(asyncio.run(describe.using(queue_name="mail").aenqueue("é")))
assert described.return_value == ["é", 1, described.id, "RUNNING", "mail"]

failed = finished(tasks.fail_twice.enqueue())
assert [error.exception_class for error in failed.errors] == [json.JSONDecodeError] * 2
assert (failed.status, failed.attempts, "no JSON" in failed.errors[0].traceback) == ("FAILED", 2, True)

deferred = tasks.add.using(run_after=timezone.now() + timedelta(hours=1), priority=-100)
later = deferred.enqueue()
assert (tasks.add.get_result(later.id).task, later.status) == (deferred, "READY")
default_task_backend.types.app.cancel_jobs_sync(state="waiting")
assert [error.exception_class for error in finished(later).errors] == [JobFailed]

with raises(TaskResultMismatch):
    tasks.add.get_result(failed.id)
for unknown in ("999999", "seven", "0"):
    with raises(TaskResultDoesNotExist):
        tasks.add.get_result(unknown)
with raises(TypeError):
    tasks.add.enqueue(timezone.now())
