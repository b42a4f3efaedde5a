import json
import os
from pathlib import Path

from django.dispatch import receiver
from django.tasks import signals, task


@task(priority=10)
def add(*numbers, start=0):
    return sum(numbers, start)


@task(takes_context=True)
async def describe_this_attempt_of_a_task_whose_path_is_longer_than_a_name(context, text):
    result = context.task_result
    return [text, context.attempt, result.id, result.status, result.task.queue_name]


@task
def fail_twice():
    json.loads("no JSON")


@receiver([signals.task_enqueued, signals.task_started, signals.task_finished])
def note(sender, task_result, **_):
    with Path(os.environ["SHOP_FOLDER"], f"{task_result.id}.marks").open("a") as file:
        file.write(f"{task_result.status}\n")
