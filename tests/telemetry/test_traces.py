import asyncio
import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from jobyard.errors import Invalid
from jobyard.tracing import valid_traceparent
from jobyard_server.telemetry.exporting import export_metrics, export_traces
from tests.support import shop
from tests.support.collector import Collector
from tests.support.processes import ROOT
from tests.support.waiting import until

STUDIO = "tests.telemetry.studio:app"
SECRET = "4111-1111-1111"


def traceparent(digit, flags="01"):
    return f"00-{digit * 32}-{digit * 16}-{flags}"


async def python(*arguments, **variables):
    done = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, *arguments],
        env=os.environ | variables,
        cwd=ROOT,
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


async def test_one_trace_leads_from_an_enqueue_by_any_route_to_attempts_child_jobs_and_subscribers(bare_yard):
    yard, collector = bare_yard, await Collector.start(bare_yard)
    # So long that only a flush can deliver a span.
    otel = collector.variables | {"OTEL_BSP_SCHEDULE_DELAY": "600000"}
    await yard.start_settings()
    services = [
        yard.process(*command, **otel)
        for command in (["executor", STUDIO], ["scheduler"], ["overview-api", "--port", yard.port])
    ]
    for service in services:
        await service.ready()

    visit = await python(
        "-m", "tests.telemetry.studio", SECRET, JOBYARD_DATABASE_URL=yard.database_url, **otel
    )
    jobs, new = json.loads(visit), {"app": "studio", "type": "publish"}
    await yard.ok("POST", "/jobs", new, headers={"traceparent": traceparent("1")})
    await yard.ok(
        "POST", "/jobs", new | {"traceparent": traceparent("2")}, headers={"traceparent": traceparent("9")}
    )
    await yard.ok("POST", "/jobs/batch", {"jobs": [new, new]}, headers={"traceparent": traceparent("3")})
    await yard.ok("POST", "/jobs", new, headers={"traceparent": traceparent("8", flags="00")})
    by_sql = "SELECT jobyard.enqueue('studio', 'publish', options => $1)"
    await yard.sql(by_sql, json.dumps({"traceparent": traceparent("4")}))
    untraced = await yard.sql(by_sql, "{}")
    assert (await yard.command("enqueue", "studio", "publish", TRACEPARENT=traceparent("5"), **otel))[0] == 0

    async def a_killed_child_has_sent_its_span():
        """It has a fifth of a second for that, which a busy machine may not give it."""
        await yard.wait((await yard.ok("POST", "/jobs", new | {"type": "stall"}))["id"], "timed_out")
        return collector.find("before stalling")

    before_stalling, *_ = await until(a_killed_child_has_sent_its_span)
    assert (await yard.call("POST", "/jobs", new | {"args": {SECRET: 1}}))[0] == 422
    assert (await yard.call("POST", "/jobs", new, q=SECRET))[0] == 400
    await until(lambda: yard.sql("SELECT count(*) = 0 FROM jobyard.all_jobs WHERE finished_at IS NULL"))
    events = await yard.events()
    for service in services:
        service.signal(signal.SIGTERM)
    assert [await service.exit_code() for service in services] == [0, 0, 0]

    async def above(job):
        return collector.ancestors(await collector.span("process publish", job=str(job)))

    checkout = await collector.span("checkout")
    to_render = ["send render", "plan", "process order", "send order", "checkout"]
    last = await collector.span("process publish", trace=checkout.trace)
    assert collector.ancestors(last) == ["send publish", "draw", "process render", *to_render]
    assert (last.service, last.kind, last.failed) == ("jobyard-executor", "CONSUMER", False)
    assert last.attributes == {
        "messaging.system": "jobyard",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": "publish",
        "messaging.consumer.group.name": "studio",
        "messaging.message.id": last.job,
        "jobyard.app": "studio",
        "jobyard.tenant": "acme",
        "jobyard.attempt": 1,
        "jobyard.outcome": "completed",
    }
    sent = await collector.span("send order")
    assert (sent.service, sent.kind, sent.job) == ("studio", "PRODUCER", jobs["checkout"])
    failure = await collector.span("process render", failed=True)
    assert (collector.ancestors(failure), failure.attributes["error.type"]) == (to_render, "ValueError")

    for route in ("sync", "transaction", "http"):
        assert await above(jobs[route]) == ["send publish", route]
    assert await above(jobs["apart"]) == ["send publish"]
    assert await above(untraced) == ["create publish"]
    by_http = ["send publish", "POST /api/v1/jobs"]
    for trace, ancestors in {
        (await collector.span("batch")).trace: [["send", "batch"]] * 2,
        "1" * 32: [by_http],
        "2" * 32: [[]],
        "3" * 32: [["send", "POST /api/v1/jobs/batch"]] * 2,
        "4" * 32: [[]],
        "5" * 32: [[*by_http, "send publish"]],
        "8" * 32: [],
    }.items():
        assert [collector.ancestors(s) for s in collector.find("process publish", trace=trace)] == ancestors

    run = await collector.span("create tidy", service="jobyard-scheduler", parent="")
    assert [s.failed for s in collector.find("process tidy", parent=run.id)] == [True, False]
    of_run = [e["type"].rpartition(".")[2] for e in events if run.trace in e.get("traceparent", "")]
    assert of_run == ["due", "queued", "started", "retrying", "started", "completed"]

    for state, event, acknowledged in (("waiting", "retrying", True), ("completed", "completed", False)):
        heard = await collector.span(f"heard {state}")
        assert collector.ancestors(heard) == [f"process jobyard.job.{event}", *to_render]
        taken = await collector.span(f"process jobyard.job.{event}")
        assert taken.attributes["jobyard.acknowledged"] is acknowledged
    assert (await collector.span("after the loop")).parent == ""

    killed = await collector.span("process stall", id=before_stalling.parent)
    assert (killed.failed, killed.attributes["error.type"]) == (True, "timeout")

    lines = [json.loads(line) for service in services for line in service.output.splitlines()]
    (line,) = [line for line in lines if line.get("type") == "render"]
    assert line | {"time": None} == {
        "time": None,
        "level": "WARNING",
        "service": "executor",
        "logger": "jobyard_executor.observation",
        "message": f"attempt 1 of job {failure.job} (render) failed: ValueError",
        "app": "studio",
        "type": "render",
        "job_id": int(failure.job),
        "attempt": 1,
        "trace_id": failure.trace,
        "span_id": failure.id,
    }
    assert SECRET not in f"{lines} {collector.received} {events}"


async def test_an_apps_own_provider_is_used_and_services_without_one_hand_traces_on(yard):
    collector = await Collector.start(yard)
    executor = await yard.executor(
        target=STUDIO, STUDIO_OWN_PROVIDER="1", JOBYARD_LOG_FORMAT="text", **collector.variables
    )
    new = {"app": "studio", "type": "publish"}
    job = await yard.ok("POST", "/jobs", new, headers={"traceparent": traceparent("1")})
    malformed = await yard.ok("POST", "/jobs", new, headers={"traceparent": '00-"},{"'})
    for each in (job, malformed):
        await yard.wait(each["id"], "completed")
    executor.signal(signal.SIGTERM)
    assert await executor.exit_code() == 0

    await collector.span("process publish", service="studio", job=str(job["id"]), parent="1" * 16)
    await collector.span("process publish", job=str(malformed["id"]), parent="")
    assert "Overriding" not in executor.output
    assert " INFO executor: stopping" in executor.output
    traces = {
        (e["subject"], e.get("traceparent")) for e in await yard.events("jobyard.events.studio.job.publish.*")
    }
    assert traces == {(str(job["id"]), traceparent("1")), (str(malformed["id"]), None)}


async def test_a_collector_that_never_answers_holds_up_neither_jobs_nor_the_exit(yard):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        executor = await yard.executor(
            target=STUDIO,
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_TIMEOUT="600",
        )
        for _ in range(2):
            job = await yard.ok("POST", "/jobs", {"app": "studio", "type": "render", "args": {"secret": ""}})
            await yard.wait(job["id"], "completed")
        executor.signal(signal.SIGTERM)
        assert await executor.exit_code() == 0


async def test_without_an_exporter_opentelemetry_is_not_even_imported(yard):
    executor = await yard.executor(PYTHONPROFILEIMPORTTIME="1")
    await (await shop.spawn_plain.enqueue()).result(30)
    assert await executor.probe("/metrics") == 200
    assert ("jobyard.tracing" in executor.output, "opentelemetry" in executor.output) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "install opentelemetry-exporter-otlp-proto-grpc"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json", "give http/protobuf or grpc"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "hunter2@collector:4318", "like http://collector:4318"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,Authorization: hunter2", "like name=value"),
        ("OTEL_{}_EXPORTER", "otlp-hunter2", "not installed"),
    ],
)
def test_a_variable_that_cannot_work_is_refused_by_name(monkeypatch, caplog, name, value, advice):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
    for signal_name, start in {
        "TRACES": lambda: export_traces("test"),
        "METRICS": lambda: export_metrics("test", list, has_probe_port=True),
    }.items():
        monkeypatch.setenv(name.format(signal_name), value)
        with pytest.raises(Invalid, match=f"^{name.format(signal_name)} .*{advice}") as refusal:
            start()
        assert "hunter2" not in f"{refusal.value} {caplog.text}"
        with monkeypatch.context() as disabled:
            disabled.setenv("OTEL_SDK_DISABLED", "true")
            start()


def test_a_traceparent_header_is_read_as_the_w3c_says():
    assert valid_traceparent(f"cc-{'1' * 32}-{'1' * 16}-01-from-the-future") == traceparent("1")
    malformed = [
        traceparent("0"),
        traceparent("A"),
        traceparent("1") + "\n",
        "ff" + traceparent("1")[2:],
        None,
    ]
    assert [valid_traceparent(text) for text in malformed] == [None] * 5
