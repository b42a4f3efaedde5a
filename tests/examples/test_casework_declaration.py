from casework import app
from jobyard.durations import Duration

# Group, enabled, every, error_window and error_pause.
TASKS = {
    "case_deadlines": ("scheduled", True, "0", "4h", "15m"),
    "case_reminders": ("scheduled", True, "0", "4h", "30m"),
    "case_violations": ("scheduled", True, "0", "4h", "15m"),
    "mail_sync": ("scheduled", True, "0", "4h", "1h"),
    "delete_expired_tenants": ("scheduled", True, "6h", "1d", "1d"),
    "tenant_upgrades": ("scheduled", True, "6h", "1d", "1d"),
    "maintenance_scripts": ("scheduled", True, "0", "4h", "1d"),
    "replicate_workflow_data": ("scheduled", True, "0", "4h", "15m"),
    "scheduled_workflows": ("scheduled", True, "0", "4h", "15m"),
    "work_item_deadlines": ("scheduled", True, "0", "4h", "15m"),
    "work_item_reminders": ("scheduled", True, "0", "4h", "30m"),
    "delete_expired_conversations": ("maintenance", True, "6h", "1d", "1d"),
    "index_cases": ("maintenance", True, "0", "4h", "1d"),
    "index_documents": ("maintenance", True, "0", "4h", "1d"),
    "index_instances": ("maintenance", True, "0", "4h", "1d"),
    "replicate_files": ("maintenance", True, "3h", "12h", "1d"),
    "delete_temporary_files": ("maintenance", True, "3h", "12h", "1d"),
    "xml_export_forms": ("maintenance", False, "3h", "12h", "1d"),
    "xml_export_instances": ("maintenance", False, "3h", "12h", "1d"),
    "xml_remove_orphans": ("maintenance", False, "6h", "1d", "3d"),
    "optimize_search": ("maintenance", True, "3h", "12h", "3d"),
    "delete_old_instances": ("maintenance", True, "6h", "1d", "1d"),
    "delete_old_work_items": ("maintenance", True, "6h", "1d", "1d"),
    "terminate_stale_work_items": ("maintenance", True, "6h", "1d", "1d"),
    "delete_old_notifications": ("maintenance", True, "6h", "1d", "3d"),
    "delete_old_usage_events": ("maintenance", True, "1h", "8h", "1d"),
    "reconcile_usage": ("maintenance", True, "1h", "8h", "1d"),
    "delete_expired_assistant_details": ("maintenance", True, "30m", "4h", "3d"),
    "redeliver_assistant_results": ("maintenance", True, "30m", "4h", "30m"),
    "assistant_scans": ("maintenance", True, "30m", "4h", "1d"),
}


def declared(kind):
    return {each.name: each.defaults for each in app.declaration().definitions if each.kind == kind}


def test_the_tasks_have_their_groups_switches_and_timings():
    timings = ("every", "error_window", "error_pause")
    assert {
        name: (task["group"], task.get("enabled", True), *(Duration.parse(task[key]) for key in timings))
        for name, task in declared("task").items()
    } == {name: (*row[:2], *map(Duration.parse, row[2:])) for name, row in TASKS.items()}


def test_each_task_has_a_title_and_a_description_of_its_own():
    for field in ("title", "description"):
        assert len({task[field] for task in declared("task").values()} - {""}) == 30
