"""What `helm template` makes of right and wrong values."""

import json
import re

import pytest

from jobyard.durations import Duration
from jobyard_cli.doctor.postgres import CONNECTIONS_OF_A_REPLICA
from jobyard_overview.sso.settings import sso_settings
from tests.deploy.chart.helm import CHART, EVERYTHING, EXTERNAL, SHOP, Refused
from tests.deploy.cluster import Cluster
from tests.deploy.rendering import CUSTOM_KINDS, faults_of, find, parse, run
from tests.deploy.selecting import may_call, selected, templates
from tests.support.processes import ROOT

OWN_PASSWORDS = {"existingSecret": "passwords"}


@pytest.fixture(scope="module")
def everything(offline):
    return offline.template("jobyard", EVERYTHING | OWN_PASSWORDS)


def test_the_chart_passes_lint(offline):
    assert "0 chart(s) failed" in offline("lint", "--strict", CHART, values=EVERYTHING | OWN_PASSWORDS)


def test_with_no_cluster_it_makes_no_passwords_and_renders_the_same_each_time(offline, everything):
    needed = (
        "POSTGRES_PASSWORD, NATS_PASSWORD_SERVICES, NATS_PASSWORD_SHOP_CLIENT, NATS_PASSWORD_SHOP_EXECUTOR"
    )
    with pytest.raises(Refused, match=f"Set existingSecret .* JOBYARD_ADMIN_TOKEN, {needed}\\."):
        offline.template("jobyard", {"executors": [SHOP]})
    assert offline.template("jobyard", EVERYTHING | OWN_PASSWORDS) == everything
    assert "Secret" not in {each["kind"] for each in everything}


def test_the_examples_in_values_yaml_are_taken(offline):
    example = re.search(r"^executors: \[\]\n((?:#.*\n)+)", (CHART / "values.yaml").read_text(), re.MULTILINE)[
        1
    ]
    ((pool,),) = parse(re.sub(r"^#", "", example, flags=re.MULTILINE))
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert pool.keys() == schema["definitions"]["pool"]["properties"].keys()
    del pool["replicas"]
    manifests = offline.template("jobyard", EXTERNAL | {"executors": [pool], "monitoring": {"enabled": True}})
    assert find(manifests, "ScaledObject", "jobyard-shop-reports-executor")


WRONG = [
    ({"schedular": {}}, "'schedular' not allowed"),
    ({"scheduler": {"replicas": "two"}}, "/scheduler/replicas"),
    ({"scheduler": {"resources": {"limits": {"memory": "1GB"}}}}, "/scheduler/resources/limits/memory"),
    ({"image": {"repository": "jobyard:0.1.0"}}, "/image/repository"),
    ({"image": {"tag": 1.1}}, "/image/tag"),
    ({"host": "https://jobyard.example.com"}, "/host"),
    ({"pods": {"labels": {"app.kubernetes.io/name": "mine"}}}, "app.kubernetes.io/name"),
    ({"executors": [{"name": "shop"}]}, "missing properties 'module', 'image'"),
    ({"executors": [SHOP | {"slot": 2}]}, "'slot' not allowed"),
    ({"executors": [SHOP | {"types": []}]}, "/executors/0/types"),
    ({"sso": {"groups": [{"group": "a", "role": "root"}]}}, "/sso/groups/0/role"),
    ({"fullnameOverride": "1st"}, "set fullnameOverride"),
    ({"postgresql": {"bundled": False}}, "set postgresql.external.secret"),
    ({"nats": {"external": {"secret": "nats"}}}, "set nats.bundled to false"),
    (EXTERNAL | {"authoritiesConfigMap": ""}, "name that in authoritiesConfigMap"),
    (EXTERNAL | {"executors": [SHOP]}, "the pool shop: set natsSecret"),
    (EXTERNAL | {"nats": EXTERNAL["nats"] | {"apps": {"crm": []}}}, "are for the bundled NATS"),
    ({"nats": {"apps": {"a-b": [], "a_b": []}}}, "would share the password NATS_PASSWORD_A_B_CLIENT"),
    ({"executors": [SHOP, SHOP]}, "two pools have this name"),
    ({"executors": [SHOP | {"name": "x" * 38}]}, "44 characters together"),
    ({"executors": [SHOP | {"args": ["--grace=1h"]}]}, "the chart gives --grace itself"),
    ({"executors": [SHOP | {"keda": {"maxReplicas": 2}}]}, "set monitoring.enabled"),
    ({"executors": [SHOP | {"keda": {"maxReplicas": 2}, "replicas": 0}]}, "replicas or keda, not both"),
    ({"executors": [SHOP | {"keda": {"minReplicas": 3, "maxReplicas": 2}}]}, "is above keda.maxReplicas"),
    ({"env": [{"name": "JOBYARD_NATS_URL", "value": "nats://a"}]}, "env sets JOBYARD_NATS_URL"),
    ({"ingress": {"enabled": True}}, "ingress.enabled needs host"),
    ({"gateway": {"enabled": True}}, "needs gateway.parentRefs"),
    ({"sso": {"enabled": True}}, "needs sso.groups"),
    ({"mail": {"secret": "mail"}}, "both mail.secret and mail.from"),
]


@pytest.mark.parametrize(("values", "message"), WRONG, ids=[message for _, message in WRONG])
def test_a_wrong_value_is_refused_with_its_name_or_its_remedy(offline, values, message):
    with pytest.raises(Refused, match=re.escape(message)):
        offline.template("jobyard", OWN_PASSWORDS | values)


def test_the_custom_resources_fit_their_definitions(everything):
    custom = [each for each in everything if each["kind"] in CUSTOM_KINDS]
    # The validators read no label and no namespace.
    assert faults_of([each | {"metadata": {"name": "a"}} for each in custom]) == [[]] * len(CUSTOM_KINDS)


def test_a_pools_own_values_reach_its_pods_and_no_others(everything):
    pods = templates(everything)
    own, plain = (pods[f"jobyard-{name}-executor"] for name in ("checksums", "shop"))
    assert [pod["spec"]["nodeSelector"] for pod in (own, plain)] == [{"pool": "large"}, {"pool": "jobs"}]
    assert ["team" in pod["metadata"]["labels"] for pod in (own, plain)] == [False, True]
    assert ["credentials" in json.dumps(pod) for pod in (own, plain)] == [True, False]
    options = dict(each.split("=") for each in own["spec"]["containers"][0]["args"])
    grace = Duration.parse(options["--grace"]).total_seconds()
    assert (grace, own["spec"]["terminationGracePeriodSeconds"]) == (1_000_000, 1_000_015)
    assert "replicas" not in find(everything, "Deployment", "jobyard-checksums-executor")["spec"]


def test_each_container_gets_only_the_secrets_that_it_needs(everything):
    def keys(name):
        (container,) = templates(everything)[f"jobyard-{name}"]["spec"]["containers"]
        return {each["valueFrom"]["secretKeyRef"]["key"] for each in container["env"] if "valueFrom" in each}

    servers = {"POSTGRES_PASSWORD", "NATS_PASSWORD_SERVICES"}
    assert keys("shop-executor") == {"NATS_PASSWORD_SHOP_EXECUTOR"}
    assert keys("scheduler") == servers | {"JOBYARD_SMTP_URL"}
    assert keys("settings-service") == servers | {"JOBYARD_ADMIN_TOKEN"}
    assert keys("overview-api") == servers | {"JOBYARD_ADMIN_TOKEN", "JOBYARD_OIDC_CLIENT_SECRET"}


def test_the_api_takes_the_variables_of_single_sign_on_with_each_group_as_it_was_written(everything):
    (container,) = templates(everything)["jobyard-overview-api"]["spec"]["containers"]
    plain = [{"name": "HOME", "value": "/tmp"}, *(each for each in container["env"] if "value" in each)]
    variables = Cluster(everything, {}, None, None).variables({"env": plain})
    assert json.loads(variables["JOBYARD_OIDC_GROUPS"]) == EVERYTHING["sso"]["groups"]
    settings = sso_settings(variables | {"JOBYARD_OIDC_CLIENT_SECRET": "secret"})
    assert f"https://HOST{settings.redirect_uri.removeprefix('https://jobyard.example.com')} " in (
        (CHART / "values.yaml").read_text()
    )


def test_no_selector_and_no_database_of_one_release_takes_the_pods_of_another(offline, everything):
    doctor = find(everything, "Pod", "jobyard-doctor")
    both = [
        *everything,
        doctor | {"spec": {"template": doctor}},
        *offline.template("other", EVERYTHING | OWN_PASSWORDS),
    ]
    for each in everything:
        selector = each["spec"].get("selector") or each["spec"].get("podSelector")
        if selector and each["kind"] != "ServiceMonitor":
            pods = selected({"matchLabels": selector} if each["kind"] == "Service" else selector, both)
            assert {name.partition("-")[0] for name in pods} == {"jobyard"}, each

    callers = {name for name in templates(both) if may_call(both, name, "jobyard-postgres", 5432)}
    assert callers == {
        f"jobyard-{name}" for name in ("settings-service", "scheduler", "overview-api", "doctor")
    }
    for port, wanted in {587: ["scheduler"], 443: ["overview-api"], 8443: ["overview-api"]}.items():
        services = ["settings-service", "scheduler", "overview-api"]
        assert [name for name in services if may_call(both, f"jobyard-{name}", "elsewhere", port)] == wanted


@pytest.mark.parametrize("values", [{}, EVERYTHING, EXTERNAL | {"networkPolicy": {"egressPorts": [6543]}}])
def test_helm_test_may_call_just_the_ports_that_the_services_may(offline, values):
    manifests = offline.template("jobyard", OWN_PASSWORDS | values)
    doctor = find(manifests, "Pod", "jobyard-doctor")
    manifests.append(doctor | {"spec": {"template": doctor}})

    def ports(name):
        tried = (53, 443, 587, 2525, 4222, 5432, 6543, 8443)
        return {port for port in tried if may_call(manifests, f"jobyard-{name}", "elsewhere", port)}

    assert ports("doctor") == ports("scheduler") | ports("overview-api")


def test_the_bundled_database_has_connections_for_an_upgrade(everything):
    (postgres,) = templates(everything)["jobyard-postgres"]["spec"]["containers"]
    options = dict(each.split("=") for each in postgres["args"][1:])
    services = [
        find(everything, "Deployment", f"jobyard-{name}")["spec"]
        for name in ("settings-service", "scheduler", "overview-api")
    ]
    # A pod that is stopping does not count toward the surge.
    pods = sum(each["replicas"] + each["strategy"]["rollingUpdate"]["maxSurge"] + 1 for each in services)
    assert pods * CONNECTIONS_OF_A_REPLICA <= int(options["--max_connections"])


def test_the_alerts_and_keda_read_only_their_own_releases_metrics(everything, tmp_path):
    rules = find(everything, "PrometheusRule", "jobyard")["spec"]
    (tmp_path / "rules.yaml").write_text(json.dumps(rules))
    ours, theirs = (f'namespace="jobyard",service="{name}-metrics"' for name in ("jobyard", "other-jobyard"))
    queries = [rule["expr"] for group in rules["groups"] for rule in group["rules"]]
    for metric in re.findall(r"\bjobyard_\w+(?:\{.*?\})?", "\n".join(queries)):
        assert ours in metric.replace(" ", "")

    slots, pollers = find(everything, "ScaledObject", "jobyard-checksums-executor")["spec"]["triggers"]
    backlog = [(ours, "checksum", 3), (ours, "wait", 20), (theirs, "checksum", 100)]
    series = [
        {"series": f'jobyard_{state}_{unit}{{{release},app="shop",type="{type}"}}', "values": number}
        for release, type, number in backlog
        for state in ("ready", "running")
        for unit in ("slots", "jobs")
    ]
    checks = [
        {
            "expr": each["metadata"]["query"],
            "eval_time": "0m",
            "exp_samples": [{"labels": "{}", "value": value}],
        }
        for each, value in ((slots, 6), (pollers, 1))
    ]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "cases.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": [case]}))
    run("promtool", "test", "rules", tmp_path / "cases.yaml")


def test_the_manuals_values_are_taken_together(offline):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    values = {name: value for block in blocks for name, value in parse(block)[0].items()}
    manifests = offline.template("jobyard", values | OWN_PASSWORDS)
    assert len(selected({"matchLabels": {"app.kubernetes.io/component": "executor"}}, manifests)) == 2
    assert "StatefulSet" not in {each["kind"] for each in manifests}
