"""Installing, upgrading and uninstalling, against a real API server."""

import lzma
import re
import urllib.error
from pathlib import Path

import pytest

from tests.deploy.chart.control_plane import Namespace, until
from tests.deploy.chart.helm import CHART, EVERYTHING, EXTERNAL, Helm, Refused
from tests.deploy.rendering import DEPLOY, find

SERVICES = ["settings-service", "scheduler", "overview-api"]


def passwords(namespace, release="jobyard"):
    return find(namespace.list("Secret"), "Secret", f"{release}-passwords")["data"]


def test_the_namespace_refuses_a_pod_that_is_not_confined(namespace):
    pod = {"metadata": {"name": "plain"}, "spec": {"containers": [{"name": "plain", "image": "jobyard"}]}}
    with pytest.raises(urllib.error.HTTPError) as refusal:
        namespace.call("POST", "Pod", body=pod)
    assert b"violates PodSecurity" in refusal.value.read()


def test_passwords_and_volumes_outlive_upgrades_a_rollback_and_an_uninstall(helm, namespace):
    bundled = {f"jobyard-{name}" for name in [*SERVICES, "postgres", "nats"]}
    helm("install", "jobyard", CHART)
    assert namespace.admitted() == bundled
    first, claims = passwords(namespace), namespace.list("PersistentVolumeClaim")

    helm("upgrade", "jobyard", CHART, values=EVERYTHING)
    added = {re.sub(r"-[0-9a-f]{8}$", "", name) for name in namespace.admitted() - bundled}
    assert added == {"jobyard-shop-executor", "jobyard-checksums-executor", "jobyard-checksums-register"}
    more = passwords(namespace)
    assert first.items() < more.items()
    assert len(set(more.values())) == len(more)

    # The Job of the pool that KEDA scales cannot be changed in place.
    pools = [pool | {"image": "jobyard-example:next"} for pool in EVERYTHING["executors"]]
    helm("upgrade", "jobyard", CHART, values=EVERYTHING | {"executors": pools})
    (job,) = namespace.list("Job")
    assert job["spec"]["template"]["spec"]["containers"][0]["image"] == "jobyard-example:next"
    assert passwords(namespace) == more

    helm("rollback", "jobyard", 2)
    assert passwords(namespace) == more

    helm("uninstall", "jobyard")
    kept = {f"PersistentVolumeClaim/data-jobyard-{name}-0" for name in ("postgres", "nats")}
    until(lambda: namespace.names() == {"Secret/jobyard-passwords", *kept})

    helm("install", "jobyard", CHART)
    assert (namespace.admitted(), passwords(namespace)) == (bundled, more)
    assert namespace.list("PersistentVolumeClaim") == claims

    namespace.call("DELETE", "Secret", "/jobyard-passwords")
    with pytest.raises(Refused, match="data-jobyard-postgres-0 holds a database whose password is not in"):
        helm("upgrade", "jobyard", CHART)


def test_two_releases_with_every_option_share_a_namespace_and_nothing_else(helm, namespace):
    helm("install", "jobyard", CHART, values=EVERYTHING)
    namespace.admitted()
    first = namespace.names()
    # The longest name that leaves room for the pools'.
    second = "x" * 27
    helm("install", second, CHART, values=EVERYTHING)
    assert len(namespace.admitted()) == 16
    assert not set(passwords(namespace).values()) & set(passwords(namespace, f"{second}-jobyard").values())

    helm("uninstall", second)
    until(lambda: len(namespace.names() - first) == 3)
    assert first < namespace.names()


def test_an_upgrade_that_forgets_its_values_cannot_leave_the_database_behind(helm, namespace):
    helm("install", "jobyard", CHART, values=EVERYTHING | EXTERNAL)
    assert namespace.admitted() == {f"jobyard-{name}" for name in [*SERVICES, "shop-executor"]}
    with pytest.raises(Refused, match="uses your own PostgreSQL"):
        helm("upgrade", "jobyard", CHART, "--set", "image.tag=next")
    helm("upgrade", "jobyard", CHART, "--set", "image.tag=next", "--reset-then-reuse-values")
    namespace.admitted()
    helm("uninstall", "jobyard")
    until(lambda: not namespace.names())


def test_the_chart_makes_passwords_in_a_namespace_that_is_not_there_yet(plane):
    helm = Helm(plane.kubeconfig.parent, plane.kubeconfig, "new")
    assert "get secret jobyard-passwords" in helm("install", "jobyard", CHART, "--create-namespace")


def test_the_kustomize_folders_apply_over_those_of_the_first_release(plane):
    """The archive has what `kubectl kustomize` made of release 0.1.0's trial and its three add-ons."""
    namespace = Namespace(plane, "jobyard")
    old = lzma.decompress(Path(__file__).with_name("kustomize-0.1.0.yaml.xz").read_bytes()).decode()
    plane.kubectl("apply", "--validate=false", "--filename=-", input=old)
    workloads = namespace.admitted()
    kinds = [
        "Deployment",
        "StatefulSet",
        "Service",
        "PersistentVolumeClaim",
        "PodDisruptionBudget",
        "Ingress",
    ]
    before = [each["metadata"]["uid"] for each in namespace.list(*kinds)]

    # Kubernetes would, a minute after it has ended.
    namespace.call("DELETE", "Job", "/shop-register?propagationPolicy=Background")
    for folder in ["trial", *DEPLOY.glob("kubernetes/add-ons/*")]:
        plane.kubectl("apply", "--validate=false", "--kustomize", DEPLOY / "kubernetes" / folder)
    # A StatefulSet waits for its pod to be ready before it replaces it, and here none ever is.
    for name in ("postgres", "nats"):
        namespace.call("DELETE", "Pod", f"/{name}-0")
    assert namespace.admitted() == workloads
    assert [each["metadata"]["uid"] for each in namespace.list(*kinds)] == before
