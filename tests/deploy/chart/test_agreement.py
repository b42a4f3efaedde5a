"""The Kustomize folders and the chart describe the same installation, but for the differences listed here."""

import json
import re

import pytest

from tests.deploy.chart.helm import EXTERNAL, SHOP
from tests.deploy.rendering import DEPLOY, render

ADD_ONS = [f"add-ons/{folder.name}" for folder in DEPLOY.glob("kubernetes/add-ons/*")]

PRODUCTION = EXTERNAL | {
    "image": {"repository": "registry.example.com/jobyard"},
    "credentialsSecret": "jobyard-credentials",
    "executors": [
        EXTERNAL["executors"][0]
        | {"credentialsSecret": "shop-executor-credentials", "keda": {"maxReplicas": 20}}
    ],
    "mail": {"secret": "jobyard", "from": "jobs@example.com"},
    "host": "jobyard.example.com",
    "ingress": {"enabled": True},
    "gateway": {
        "enabled": True,
        "parentRefs": [{"name": "public", "namespace": "gateways", "sectionName": "https"}],
    },
    "monitoring": {"enabled": True},
}

# The chart has the release in every name, label and query, so that two can share a namespace.
RELEASE = {
    r"jobyard-shop-register-\w{8}": "shop-register",
    "jobyard-shop-": "shop-",
    r'(?<=[nN]ame": ")jobyard-(?=postgres"|nats")': "",
    r'"(app.kubernetes.io/instance|release)": "jobyard", ': "",
    r', "(app.kubernetes.io/instance|release)": "jobyard"': "",
    r'(?<=\w)\{namespace=\\"jobyard\\", service=\\"jobyard-metrics\\"\}': "",
    r'namespace=\\"jobyard\\", service=\\"jobyard-metrics\\", (?!app=)': "",
    r', service=\\"jobyard-metrics\\"': "",
    "--grace=300s": "--grace=5m",
    ', "doctor"': "",
}
# Kustomize leaves optional what the chart gives only when asked. Variables are compared by `variables`.
UNCOMPARED = {"imagePullPolicy", "optional", "env", "envFrom"}


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items() if key not in UNCOMPARED}
    return list(map(plain, value)) if isinstance(value, list) else value


def specs(manifests):
    text = json.dumps(manifests)
    for pattern, replacement in RELEASE.items():
        text = re.sub(pattern, replacement, text)
    return {
        f"{each['kind']}/{each['metadata']['name']}": plain(each["spec"])
        for each in json.loads(text)
        if each["kind"] not in ("Namespace", "ConfigMap", "Pod")
    }


def variables(manifests):
    """Of each container: a variable's text, or the Secret and key that hold it."""
    maps = {each["metadata"]["name"]: each["data"] for each in manifests if each["kind"] == "ConfigMap"}
    found = {}
    for pod in (each["spec"]["template"]["spec"] for each in manifests if each["kind"] == "Deployment"):
        for container in pod["initContainers"] + pod["containers"]:
            found[container["name"]] = given = {}
            for source in container.get("envFrom", ()):
                if secret := source.get("secretRef"):
                    given["JOBYARD_NATS_URL"] = {"secretKeyRef": secret | {"key": "JOBYARD_NATS_URL"}}
                else:
                    given |= maps[source["configMapRef"]["name"]]
            given |= {
                each["name"]: plain(each.get("valueFrom") or each["value"])
                for each in container.get("env", ())
            }
    return found


@pytest.fixture(scope="module")
def production(offline):
    folders = [each for folder in ("production", *ADD_ONS) for each in render(folder)]
    return folders, offline.template("jobyard", PRODUCTION)


def test_production_and_the_add_ons_have_the_charts_objects(production):
    folders, chart = map(specs, production)
    assert folders.pop("NetworkPolicy/jobyard-gateway") == chart["NetworkPolicy/jobyard-ingress"]
    del chart["NetworkPolicy/jobyard-doctor"]
    # The chart's Job is replaced by one of another name, where the folder's must expire.
    for each in (folders, chart):
        each["Job/shop-register"] = each["Job/shop-register"]["template"]["spec"]
    assert folders.keys() == chart.keys()
    for name, spec in folders.items():
        assert spec == chart[name], name


def test_production_and_the_executor_have_the_charts_variables(production):
    folders, chart = map(variables, production)
    del chart["scheduler"]["JOBYARD_MAIL_FROM"]
    # The folder's one ConfigMap also reaches containers that do not read these.
    del folders["migrate"]["JOBYARD_NATS_CA"]
    for name in ("migrate", "settings-service", "overview-api"):
        del folders[name]["JOBYARD_STREAM_REPLICAS"]
    assert folders == chart


def test_the_trial_has_the_charts_bundled_servers(offline):
    # A trial stays on the PostgreSQL that made its data.
    values = {"existingSecret": "a", "postgresql": {"image": "postgres:15-bookworm"}, "executors": [SHOP]}
    trial, chart = specs(render("trial")), specs(offline.template("jobyard", values))
    for server in ("postgres", "nats"):
        # An existing StatefulSet may not change its policy. The chart gives every pod a component.
        del chart[f"StatefulSet/{server}"]["podManagementPolicy"]
        del chart[f"StatefulSet/{server}"]["template"]["metadata"]["labels"]["app.kubernetes.io/component"]
    # The chart writes NATS's users when the pod starts.
    for each in (trial, chart):
        each["StatefulSet/nats"]["template"]["spec"] |= {"initContainers": None, "volumes": None}
    del chart["NetworkPolicy/postgres"]["ingress"][0]["from"][0]["podSelector"]["matchLabels"]
    for kind in ("StatefulSet", "Service", "NetworkPolicy"):
        for server in ("postgres", "nats"):
            assert trial[f"{kind}/{server}"] == chart[f"{kind}/{server}"]
