import asyncio
import json
import re
import signal
import subprocess
from contextlib import suppress

import aiohttp
import asyncpg
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from jobyard import JobFailed
from jobyard_server.telemetry.metrics import JOB_SECONDS
from tests.support import shop
from tests.support.collector import Collector
from tests.support.processes import ROOT, free_port
from tests.support.waiting import until

RULES_FILE = ROOT / "deploy/alerts/rules.yaml"
RULES = {rule["alert"]: rule for rule in YAML(typ="safe").load(RULES_FILE)["groups"][0]["rules"]}
DASHBOARD = json.loads((ROOT / "deploy/grafana/jobyard.json").read_text())
PRIVATE = "acme-4111"


class Prometheus:
    def __init__(self, yard, services):
        self._yard, self._port = yard, free_port()
        targets = {
            "targets": [f"127.0.0.1:{each.port}" for each in services],
            "labels": {"namespace": "jobs"},
        }
        job = {"job_name": "jobyard", "scrape_interval": "1s", "static_configs": [targets]}
        (yard.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        process = subprocess.Popen(
            [
                "prometheus",
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=prometheus",
                f"--web.listen-address=127.0.0.1:{self._port}",
                "--log.level=error",
            ],
            cwd=yard.folder,
        )
        yard.callback(process.wait)
        yard.callback(process.kill)

    async def query(self, expression):
        """The labels of each series that has a number. None until Prometheus has started."""
        url = f"http://127.0.0.1:{self._port}/api/v1/query"
        with suppress(aiohttp.ClientConnectionError):
            async with self._yard.http.get(url, params={"query": expression}) as response:
                if response.status != 503:
                    assert response.status == 200, await response.text()
                    found = (await response.json())["data"]["result"]
                    return [each["metric"] for each in found if each["value"][1] != "NaN"]
        return None

    async def labels(self, metric):
        """A scrape that takes over a second fails, and its series are gone until the next."""
        return (await until(lambda: self.query(metric)))[0].keys()

    async def is_calm(self):
        """Whether no rule holds while every service is scraped and ready."""
        rules = " or ".join(f"({rule['expr']})" for rule in RULES.values())
        return await self.query(f"count(jobyard_service_ready == 1) == 4 unless on () ({rules})")

    async def answers(self, expression, text):
        """Waits for data that has every label which the expression and its text name."""
        print("waiting for", expression)
        found = await until(lambda: self.query(expression))
        assert set(re.findall(r"{{ ?(?:\$labels\.)?(\w+) ?}}", text)) <= found[0].keys()
        for labels, metric in re.findall(r"by \(([^)]*)\) \((?:\w+\()?(\w+)\b(?![( ])", expression):
            assert set(labels.split(", ")) <= await self.labels(metric)
        for metric, matchers in re.findall(r"(\w+){(.*?)}", expression):
            assert set(re.findall(r'(\w+)[=!~]+"', matchers)) <= await self.labels(metric)

    async def would_fire(self, *alerts):
        for alert in alerts:
            await self.answers(RULES[alert]["expr"], RULES[alert]["annotations"]["summary"])


async def scrape(yard, service):
    async with yard.http.get(f"http://127.0.0.1:{service.port}/metrics") as response:
        assert response.status == 200
        text = await response.text()
    assert PRIVATE not in text
    return {
        " ".join([sample.name, *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


async def make_trouble(yard):
    """A blocked lane, a crashed server, retries, failures, an old backlog, and two halted tasks."""
    await shop.post.options(tenant=PRIVATE).enqueue(account=PRIVATE)
    puppet = await yard.puppet(types=["post"])
    await puppet.run("fail", error=PRIVATE)
    await puppet.crash()
    for name, settings in {"a": {"suspend_after": 1}, "b": {"min_runs": 2, "suspend_after": 0}}.items():
        task = {"type": "misbehave_plain", "args": {"how": "fail"}, "every": "0", "tenant": PRIVATE}
        await yard.ok("POST", "/apps/shop/tasks", {"name": f"{PRIVATE}-{name}", **task, **settings})
    for _ in range(3):
        await (await shop.add.options(labels={"for": PRIVATE}).enqueue(1)).result(30)
    with suppress(JobFailed):
        await (await shop.misbehave.options(attempts=3).enqueue("error")).result(30)
    await shop.echo.enqueue(PRIVATE)
    await yard.sql(
        "UPDATE jobyard.jobs SET created_at = created_at - interval '1h', due_at = due_at - interval '1h'"
        " WHERE type = 'echo'"
    )
    assert (
        (await yard.call("PROPFIND", f"/{PRIVATE}"))[0]
        == (await yard.call("GET", f"/apps/{PRIVATE}"))[0]
        == 404
    )


async def test_the_dashboard_and_the_alerts_work_on_what_the_services_report(bare_yard, postgres):
    yard, collector = bare_yard, await Collector.start(bare_yard)
    otel = collector.variables | {"OTEL_METRIC_EXPORT_INTERVAL": "1000", "OTEL_TRACES_EXPORTER": "none"}
    services = settings, scheduler, api, executor = [
        yard.process("settings-service", JOBYARD_ADMIN_TOKEN="the-first-admin-token", **otel),
        yard.process("scheduler", OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE="delta", **otel),
        yard.process("overview-api", "--port", yard.port, **otel),
        yard.process(
            "executor", "tests.support.shop:app", "--slots", 5, "--types", "add,misbehave,misbehave_plain",
            OTEL_SERVICE_NAME="shop-worker", **otel,
        ),
    ]  # fmt: skip
    prometheus = Prometheus(yard, services)
    for service in services:
        await service.ready()
    await until(lambda: prometheus.query('jobyard_job_events_total{type="misbehave", event="failed"} == 0'))
    await until(prometheus.is_calm)

    # An executor declares its app until a scheduler knows it, which may take more than once.
    declared = (await scrape(yard, settings))["jobyard_declarations_total shop"]
    await yard.register(shop.app, "declare")
    await make_trouble(yard)
    await prometheus.would_fire(
        *RULES.keys() - {"JobyardOutboxGrowing", "JobyardServiceDown", "JobyardGaugesMissing"}
    )
    assert not await prometheus.is_calm()
    expected = {
        "jobyard_job_events_total shop completed add": 3,
        "jobyard_job_events_total shop retrying misbehave": 2,
        "jobyard_job_run_seconds_count shop add": 3,
        "jobyard_job_wait_seconds_count shop misbehave_plain": 3,
        "jobyard_attempt_duration_seconds_bucket shop 60.0 error misbehave": 3,
        "jobyard_executor_slots shop free": 5,
        "jobyard_server_slots shop": 5,
        "jobyard_servers shop crashed": 1,
        "jobyard_blocked_lanes shop ledger": 1,
        "jobyard_blocked_lanes shop mail": 0,
        "jobyard_tasks shop paused misbehave_plain": 1,
        "jobyard_ready_jobs shop echo": 1,
        "jobyard_declarations_total shop": declared + 1,
        "http_server_request_duration_seconds_count _OTHER 404 ": 1,
        "http_server_request_duration_seconds_count GET 404 /api/v1/apps/{app}": 1,
    }
    scraped = {key: value for each in services for key, value in (await scrape(yard, each)).items()}
    assert {key: scraped.get(key) for key in expected} == expected

    def total(name, field, **labels):
        return sum(getattr(point, field) for point in collector.points(name, **labels))

    await until(lambda: total("jobyard.blocked_lanes", "as_int", queue="ledger"))
    await until(
        lambda: 3 in [each.count for each in collector.points("jobyard.attempt.duration", type="add")]
    )
    await until(lambda: len(collector.points("jobyard.job.run", type="add")) > 2)
    assert total("jobyard.job.events", "as_int", type="add", event="completed") == 3
    assert total("jobyard.job.run", "count", type="add") == 3
    attempts = collector.points("jobyard.attempt.duration", type="add")[-1]
    assert (attempts.count, sum(attempts.bucket_counts), tuple(attempts.explicit_bounds)) == (
        3,
        3,
        JOB_SECONDS,
    )
    assert (attempts.sum > 0, attempts.HasField("max")) == (True, False)
    senders = {service for service, metric in collector.metrics if metric.name == "jobyard.service.ready"}
    assert senders == {"jobyard-settings-service", "jobyard-scheduler", "jobyard-overview-api", "shop-worker"}
    assert (PRIVATE.encode() in collector.received, collector.spans) == (False, [])

    # Rates need a rise after the first sample.
    await (await shop.add.enqueue(1)).result(30)
    await yard.call("GET", f"/apps/{PRIVATE}")
    for target in (target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())):
        expression = re.sub(r"\$__\w+", "5m", re.sub(r"\$[a-z]+", ".*", target["expr"]))
        await prometheus.answers(expression, target["legendFormat"])
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        await prometheus.answers(re.sub(r"\$[a-z]+", ".*", series), f"{{{{{label}}}}}")

    executor.signal(signal.SIGTERM)
    await executor.exit_code()
    await asyncio.to_thread(yard.nats.stop)
    await yard.sql("SELECT jobyard.enqueue('shop', 'echo')")
    await until(lambda: yard.sql("SELECT published < last_position FROM jobyard.event_log_end"))
    await yard.sql("UPDATE jobyard.event_log SET logged_at = logged_at - interval '1h'")
    await prometheus.would_fire("JobyardOutboxGrowing", "JobyardServiceDown")

    admin, name = (
        await asyncpg.connect(postgres.url.rpartition("/")[0] + "/postgres"),
        yard.database_url[-13:],
    )
    await admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    await admin.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = $1", name
    )
    await admin.close()
    left = {key.split()[0] for key in await scrape(yard, api) if key.startswith("jobyard")}
    assert left == {"jobyard_service_ready", "jobyard_faults_total"}
    assert "jobyard_turn_duration_seconds_count shop" in await scrape(yard, scheduler)
    assert (await scrape(yard, settings))["jobyard_service_ready settings-service"] == 0


def test_the_rules_pass_promtool_and_each_has_cases_and_a_section_of_the_runbook():
    cases_file = ROOT / "tests/telemetry/alert_cases.yaml"
    for command in (["check", "rules", "--lint-fatal", RULES_FILE], ["test", "rules", cases_file]):
        done = subprocess.run(["promtool", *command], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    cases = [case for test in YAML(typ="safe").load(cases_file)["tests"] for case in test["alert_rule_test"]]
    covered = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert covered == {(alert, fires) for alert in RULES for fires in (True, False)}
    for alert, rule in RULES.items():
        page, _, anchor = rule["annotations"]["runbook_url"].partition("#")
        assert (anchor, f"\n## {alert}\n" in (ROOT / page).read_text()) == (alert.lower(), True)
