import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from jobyard.durations import Duration
from jobyard_scheduler.events.stream import KEPT_BYTES
from tests.deploy.rendering import CUSTOM_KINDS, DEPLOY, faults_of, find, parse, render, run
from tests.deploy.selecting import may_call, selected, selects, templates
from tests.support.processes import ROOT

KUSTOMIZATIONS = sorted((DEPLOY / "kubernetes").rglob("kustomization.yaml"))
FOLDERS = [str(file.parent.relative_to(DEPLOY / "kubernetes")) for file in KUSTOMIZATIONS]
ADD_ONS = [folder for folder in FOLDERS if folder.startswith("add-ons/")]


def together(*folders):
    return [each for folder in folders for each in render(folder)]


def test_every_overlay_and_add_on_is_valid(tmp_path):
    distinct = {json.dumps(each, sort_keys=True) for each in together(*set(FOLDERS) - {"base"})}
    (tmp_path / "all.yaml").write_text("\n---\n".join(distinct))
    program = Path(sys.executable).with_name("kubernetes-validate")
    done = subprocess.run([program, "--strict", tmp_path / "all.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    # It passes what it has no schema for, as it would a misspelt kind.
    assert sorted(re.findall(r"^WARN .* kind (\w+)", done.stdout, re.MULTILINE)) == CUSTOM_KINDS
    assert done.stdout.count("INFO") == len(distinct) - len(CUSTOM_KINDS)


def test_the_custom_resources_fit_their_definitions():
    custom = [each for each in together(*ADD_ONS) if each["kind"] in CUSTOM_KINDS]
    scaling = find(custom, "ScaledObject", "shop-executor")
    wrong = [scaling | {"spec": scaling["spec"] | change} for change in ({"maxReplicas": 2}, {"triggers": 2})]
    *faults, misspelt, mistyped = faults_of(custom + wrong)
    assert faults == [[]] * len(CUSTOM_KINDS)
    assert (misspelt, "must be array" in mistyped[0]) == (["unknown field /spec/maxReplicas"], True)


def test_the_chart_and_the_monitoring_add_on_have_the_alerts_that_are_tested():
    wrapped = find(render("add-ons/monitoring"), "PrometheusRule", "jobyard")["spec"]
    rules, copy = ((DEPLOY / file).read_text() for file in ("alerts/rules.yaml", "chart/files/alerts.yaml"))
    assert [wrapped] == parse(rules) == parse(copy), "run scripts/wrap-alerts"


def test_the_manuals_commands_make_a_scaled_executor_for_another_app(tmp_path):
    (tmp_path / "deploy").symlink_to(DEPLOY)
    commands = re.findall(r"^\$ ((?:cp|perl) .*)", (ROOT / "docs/deploying.md").read_text(), re.MULTILINE)
    run("sh", "-ec", "\n".join(commands), cwd=tmp_path)
    text = run("kubectl", "kustomize", tmp_path / "billing-keda")
    assert ("shop" in text, 'app="billing"' in text) == (False, True)
    scaled = find(parse(text), "ScaledObject", "billing-executor")["spec"]["scaleTargetRef"]["name"]
    pods = templates(parse(text))
    assert pods.keys() == {scaled, "billing-register"}
    assert {
        (container["image"], container["command"][-1])
        for pod in pods.values()
        for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    } == {("registry.example.com/billing:1.4", "billing.jobs:app")}


def test_the_kustomizations_use_only_what_old_and_new_kubectl_read_alike():
    known = {"apiVersion", "kind", "namespace", "bases", "resources", "images", "configMapGenerator"}
    for file in KUSTOMIZATIONS:
        assert parse(file.read_text())[0].keys() <= known, file


def test_every_file_names_this_version_of_the_image():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    files = [
        DEPLOY / "trial",
        DEPLOY / "Dockerfile",
        DEPLOY / "compose.yaml",
        DEPLOY / "chart/Chart.yaml",
        *DEPLOY.glob("kubernetes/**/*.yaml"),
    ]
    tags = r"(?:jobyard|example|target|newTag|[vV]ersion): ?(\d[\d.]+)"
    assert {tag for file in files for tag in re.findall(tags, file.read_text())} == {version}


@pytest.mark.parametrize("overlay", ["trial", "production"])
def test_every_pod_is_confined_and_has_no_secret_in_its_manifest(overlay):
    manifests = together(overlay, *ADD_ONS)
    assert not [each for each in manifests if each["kind"] == "Secret"]
    assert {each["metadata"].get("namespace") for each in manifests if each["kind"] != "Namespace"} == {
        "jobyard"
    }
    for name, pod in templates(manifests).items():
        spec = pod["spec"]
        assert (spec["securityContext"]["runAsNonRoot"], spec["automountServiceAccountToken"]) == (
            True,
            False,
        )
        assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        for container in spec.get("initContainers", []) + spec["containers"]:
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }
            assert container["resources"]["requests"].keys() == {"cpu", "memory"}
            plain = [each["name"] for each in container.get("env", ()) if "value" in each]
            assert not re.search("URL|TOKEN|PASSWORD", " ".join(plain)), name


def test_every_deployment_has_a_budget_and_an_executor_outlasts_its_grace():
    manifests = together("production", "executor")
    for name in templates(manifests):
        assert selected(find(manifests, "PodDisruptionBudget", name)["spec"]["selector"], manifests) == {name}
        assert selected(find(manifests, "Deployment", name)["spec"]["selector"], manifests) == {name}
    spec = templates(manifests)["shop-executor"]["spec"]
    grace = Duration.parse(dict(each.split("=") for each in spec["containers"][0]["args"])["--grace"])
    assert spec["terminationGracePeriodSeconds"] >= grace.total_seconds() + 5


def test_the_trials_nats_has_room_for_a_full_stream_and_collects_before_its_limit():
    def size(text):
        number, unit = re.fullmatch(r"(\d+)([MG])iB?", text).groups()
        return int(number) * {"M": 2**20, "G": 2**30}[unit]

    (nats,) = templates(render("trial"))["nats"]["spec"]["containers"]
    (heap,) = [each["value"] for each in nats["env"] if each["name"] == "GOMEMLIMIT"]
    # NATS keeps 150 bytes of each event for two minutes, and one app can make 45,000 a second.
    assert size(heap) > KEPT_BYTES + 150 * 120 * 45_000
    assert 1.5 * size(heap) <= size(nats["resources"]["limits"]["memory"])
    (compose,) = parse((DEPLOY / "compose.yaml").read_text())
    assert compose["services"]["nats"]["environment"]["GOMEMLIMIT"] == heap


def test_both_trials_have_the_same_servers_and_open_the_data_of_the_first_release():
    (compose,) = parse((DEPLOY / "compose.yaml").read_text())
    pods = {name: pod["spec"] for name, pod in templates(render("trial")).items()}
    for name in ("postgres", "nats"):
        assert pods[name]["containers"][0]["image"] == compose["services"][name]["image"]
    assert compose["services"]["postgres"]["image"] == "postgres:15-bookworm"
    mounts = {each["mountPath"]: each["name"] for each in pods["postgres"]["containers"][0]["volumeMounts"]}
    shared = {"name": mounts["/dev/shm"], "emptyDir": {"medium": "Memory", "sizeLimit": "512Mi"}}
    assert (shared in pods["postgres"]["volumes"], compose["services"]["postgres"]["shm_size"]) == (
        True,
        "512mb",
    )


def test_the_network_policies_open_only_the_ways_that_are_needed():
    trial, everything, api = render("trial"), together("trial", *ADD_ONS), "jobyard-overview-api"
    services = ["jobyard-settings-service", "jobyard-scheduler", api]
    client, monitoring, stranger = (
        {"jobyard/client": "true"},
        {"kubernetes.io/metadata.name": "monitoring"},
        {},
    )
    sources = [*services, "shop-executor", client, monitoring, stranger]
    for manifests, target, port, wanted in [
        (everything, "postgres", 5432, services),
        (everything, "nats", 4222, [*services, "shop-executor", client]),
        (trial, api, 8080, ["shop-executor", client]),
        (everything, api, 8080, ["shop-executor", client, monitoring, stranger]),
        *((trial, pod, 9090, []) for pod in sources[:4]),
        *((everything, pod, 9090, [monitoring]) for pod in sources[:4]),
    ]:
        assert [each for each in sources if may_call(manifests, each, target, port)] == wanted, (target, port)


def test_services_the_ingress_and_the_monitor_lead_to_the_right_ports():
    manifests = together("trial", *ADD_ONS)

    def leads_to(service, port_name):
        spec = find(manifests, "Service", service)["spec"]
        (target,) = [port["targetPort"] for port in spec["ports"] if port["name"] == port_name]
        return {
            (name, port["containerPort"])
            for name in selected({"matchLabels": spec["selector"]}, manifests)
            for port in templates(manifests)[name]["spec"]["containers"][0]["ports"]
            if port["name"] == target
        }

    assert leads_to("postgres", "postgres") == {("postgres", 5432)}
    assert leads_to("nats", "nats") == {("nats", 4222)}
    backend = find(manifests, "Ingress", "jobyard")["spec"]["rules"][0]["http"]["paths"][0]["backend"][
        "service"
    ]
    assert leads_to(backend["name"], backend["port"]["name"]) == {("jobyard-overview-api", 8080)}
    (routed,) = find(manifests, "HTTPRoute", "jobyard")["spec"]["rules"][0]["backendRefs"]
    assert routed["port"] == find(manifests, "Service", routed["name"])["spec"]["ports"][0]["port"]
    monitor = find(manifests, "ServiceMonitor", "jobyard")["spec"]
    assert selects(monitor["selector"], find(manifests, "Service", "jobyard-metrics")["metadata"]["labels"])
    deployments = {each["metadata"]["name"] for each in manifests if each["kind"] == "Deployment"}
    assert leads_to("jobyard-metrics", monitor["endpoints"][0]["port"]) == {
        (name, 9090) for name in deployments
    }
