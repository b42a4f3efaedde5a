"""What each task of the group `maintenance` does to the data."""

import json
import os
from xml.etree import ElementTree

import pytest

from casework import app, assistant, files, search, usage, work_items, xml_store
from casework.database import read_sync, write
from casework.folders import temporary_path
from tests.examples.office import FUTURE, PAST, add, add_document, ago, column, run

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize(
    ("task", "table", "old", "kept"),
    [
        ("delete_expired_conversations", "conversations", {"expires_at": PAST}, [{"expires_at": FUTURE}, {}]),
        (
            "delete_expired_assistant_details",
            "assistant_details",
            {"expires_at": PAST},
            [{"expires_at": FUTURE}],
        ),
        ("delete_old_instances", "instances", {"finished_at": ago(366)}, [{"finished_at": ago(364)}, {}]),
        ("delete_old_work_items", "work_items", {"finished_at": ago(91)}, [{"finished_at": ago(89)}, {}]),
        ("delete_old_notifications", "notifications", {"sent_at": ago(31)}, [{"sent_at": ago(29)}, {}]),
        (
            "delete_old_usage_events",
            "usage_events",
            {"used_at": ago(61), "counted": True},
            [{"used_at": ago(59), "counted": True}, {"used_at": ago(61), "counted": False}],
        ),
    ],
)
async def test_a_clean_up_deletes_only_what_is_old(task, table, old, kept):
    add(table, **old)
    ids = [add(table, **row) for row in kept]
    await run(app.types[task])
    assert column(table) == ids


async def test_a_case_is_found_by_its_latest_words_and_by_its_own_tenant_only():
    case = add("cases", title="Lost parcel")
    add("cases", title="Lost parcel", tenant="other")
    await run(search.index_cases)
    assert await search.find("acme", "cases", 'parcel"') == [case]
    await write("UPDATE cases SET title = 'Late letter'")
    await run(search.index_cases)
    assert [await search.find("acme", "cases", word) for word in ("parcel", "letter")] == [[], [case]]
    await write("DELETE FROM tenants WHERE tenant = 'acme'")
    assert column("cases_search", "tenant") == ["other"]


async def test_a_document_is_found_by_the_text_of_its_file():
    document = add_document(b"a signed contract \xff")
    await run(search.index_documents)
    assert await search.find("acme", "documents", "signed contract") == [document]


async def test_an_instance_is_found_by_its_workflow():
    instance = add("instances", workflow="appeal")
    await run(search.index_instances)
    assert await search.find("acme", "instances", "appeal") == [instance]


async def test_a_search_index_that_was_written_to_is_merged_into_one_segment():
    def segments():
        return len(read_sync("SELECT DISTINCT segid FROM cases_search_idx"))

    ids = [add("cases", title="Refund") for _ in range(3)]
    await run(search.index_cases)
    assert segments() > 1
    await run(search.optimize_search)
    assert segments() == 1
    assert sorted(await search.find("acme", "cases", "refund")) == ids


async def test_a_new_file_gets_a_copy(data):
    document = add_document(b"\x00\xff")
    await run(files.replicate_files)
    assert (data / "replica" / "acme" / str(document)).read_bytes() == b"\x00\xff"


async def test_a_temporary_file_is_deleted_after_a_day(data):
    old, recent = temporary_path(), temporary_path()
    for path, days in (old, 1.1), (recent, 0.9):
        path.touch()
        os.utime(path, (ago(days), ago(days)))
    await run(files.delete_temporary_files)
    assert list(data.glob("tmp/*")) == [recent]


def fields_in(path):
    return {field.get("name"): field.text for field in ElementTree.parse(path).getroot()}


async def test_a_form_is_exported_as_well_formed_xml_whatever_it_holds(data):
    add("forms", fields=json.dumps({'a "<b>"': "R&D \U0001f600\x00"}))
    await run(xml_store.xml_export_forms)
    assert fields_in(data / "xml/acme/forms/1.xml") == {'a "<b>"': "R&D \U0001f600\N{REPLACEMENT CHARACTER}"}


async def test_an_instance_is_exported_again_when_it_changes(data):
    add("instances")
    await run(xml_store.xml_export_instances)
    await write("UPDATE instances SET state = 'running', step = 2")
    await run(xml_store.xml_export_instances)
    assert fields_in(data / "xml/acme/instances/1.xml") == {
        "workflow": "review",
        "state": "running",
        "step": "2",
    }


async def test_xml_without_a_source_is_removed(data):
    for table in ("forms", "instances") * 2:
        add(table)
    await run(xml_store.xml_export_forms)
    await run(xml_store.xml_export_instances)
    await write("DELETE FROM forms WHERE id = 1", "DELETE FROM instances WHERE id = 2")
    await run(xml_store.xml_remove_orphans)
    assert sorted(data.rglob("*.xml")) == [data / "xml/acme/forms/2.xml", data / "xml/acme/instances/1.xml"]


async def test_a_work_item_is_terminated_after_a_week_in_error_and_its_workflow_goes_on():
    add("work_items", state="error", failed_at=ago(8), instance_id=add("instances", state="running"))
    add("work_items", state="error", failed_at=ago(6))
    add("work_items", state="open", failed_at=ago(8))
    await run(work_items.terminate_stale_work_items)
    assert column("work_items", "state") == ["terminated", "error", "open"]
    assert column("instances", "evaluate_at") != [None]


async def test_each_usage_event_is_counted_once_for_its_tenant():
    for tenant, units in ("acme", 2), ("other", 5), ("acme", 7):
        add("usage_events", tenant=tenant, units=units, used_at=PAST)
    add("usage_events", units=100, used_at=PAST, counted=True)
    await run(usage.reconcile_usage)
    assert column("tenants", "used_units") == [9, 5]


async def test_a_pending_result_is_posted_once_its_conversation_is_free():
    add("pending_results", text="later", conversation_id=add("conversations", busy_until=FUTURE))
    add("pending_results", text="now", conversation_id=add("conversations", busy_until=PAST))
    await run(assistant.redeliver_assistant_results)
    assert (column("messages", "text"), column("pending_results", "text")) == (["now"], ["later"])


async def test_a_user_whose_scan_is_due_gets_a_briefing():
    add("users", role="intake", scan_at=PAST)
    add("users", role="intake", scan_at=FUTURE)
    for row in {}, {}, {"tenant": "other"}, {"role": "approver"}, {"state": "done"}:
        add("work_items", **row)
    await run(assistant.assistant_scans)
    assert column("users", "briefing") == ["Open work items: 2", None]
