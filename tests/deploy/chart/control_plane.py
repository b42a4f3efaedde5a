"""A real Kubernetes API server and its controllers, on loopback. With no node, no pod ever starts."""

import json
import secrets
import ssl
import subprocess
import time
import urllib.request
from contextlib import ExitStack

import trustme

from tests.deploy.chart.helm import PATH
from tests.deploy.rendering import run
from tests.support.processes import free_port
from tests.support.waiting import until_sync

# Under an emulator, on a busy machine.
PATIENCE = 300

_CONTROLLERS = "deployment,replicaset,statefulset,job,serviceaccount,garbagecollector,pvc-protection"
_CUSTOM = {
    "HTTPRoute": "gateway.networking.k8s.io/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
    "ScaledObject": "keda.sh/v1alpha1",
    "ServiceMonitor": "monitoring.coreos.com/v1",
}
_VERSIONS = {
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "Job": "batch/v1",
    "Ingress": "networking.k8s.io/v1",
    "NetworkPolicy": "networking.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    **_CUSTOM,
    **dict.fromkeys(["ConfigMap", "PersistentVolumeClaim", "Pod", "Secret", "Service"], "v1"),
}


def until(check):
    """Once a second, because requests are costly under an emulator."""
    return until_sync(lambda: check() or time.sleep(1), PATIENCE)


def _plural(kind):
    return {"Ingress": "ingresses", "NetworkPolicy": "networkpolicies"}.get(kind, f"{kind.lower()}s")


class ControlPlane(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self.kubeconfig, self._processes = folder, folder / "kubeconfig", {}
        self._port, self._token = free_port(), secrets.token_hex(16)
        self._url = f"https://127.0.0.1:{self._port}"

    def start(self):
        self._write_credentials()
        etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._launch(
            "etcd",
            "--data-dir=etcd-data",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        self._launch(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self._port}",
            "--tls-cert-file=server.pem",
            "--tls-private-key-file=server.pem",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=accounts.pem",
            "--service-account-signing-key-file=accounts.pem",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--enable-priority-and-fairness=false",
        )
        until(self._is_ready)
        for kind, version in _CUSTOM.items():
            self._define(kind, *version.split("/"))
        self._launch(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={_CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def call(self, method, path, body=None):
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": media}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, data, headers, method=method)
        with self._opener.open(request, timeout=PATIENCE) as response:
            return json.load(response) if path != "/readyz" else response.read()

    def kubectl(self, *arguments, **options):
        environment = {"PATH": PATH, "HOME": str(self._folder), "KUBECONFIG": str(self.kubeconfig)}
        return run("kubectl", *arguments, env=environment, **options)

    def _launch(self, program, *options):
        with (self._folder / f"{program}.log").open("w") as log:
            process = subprocess.Popen(
                [program, *options],
                env={"PATH": PATH, "ETCD_UNSUPPORTED_ARCH": "arm64"},
                cwd=self._folder,
                stdout=log,
                stderr=log,
            )
        self._processes[program] = process
        self.callback(process.wait)
        self.callback(process.kill)

    def _is_ready(self):
        for program, process in self._processes.items():
            assert process.poll() is None, (self._folder / f"{program}.log").read_text()[-3000:]
        try:
            return self.call("GET", "/readyz")
        except OSError:
            return False

    def _write_credentials(self):
        authority, trust = trustme.CA(), ssl.create_default_context()
        authority.configure_trust(trust)
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )
        authority.cert_pem.write_to_path(self._folder / "authority.pem")
        certificate = authority.issue_cert("127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(self._folder / "server.pem")
        authority.issue_cert("accounts").private_key_pem.write_to_path(self._folder / "accounts.pem")
        (self._folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        cluster = {"server": self._url, "certificate-authority": str(self._folder / "authority.pem")}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))
        self.kubeconfig.chmod(0o600)

    def _define(self, kind, group, version):
        """With no schema: `faults_of` checks such resources against the real ones."""
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        definition = {
            "metadata": {
                "name": f"{_plural(kind)}.{group}",
                "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
            },
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": _plural(kind)},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }
        self.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)


class Namespace:
    """One that admits only the pods that restricted Pod Security allows."""

    def __init__(self, plane, name):
        self._plane, self.name = plane, name
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        until(lambda: plane.call("GET", f"/api/v1/namespaces/{name}/serviceaccounts")["items"])

    def call(self, method, kind, rest="", body=None):
        return self._plane.call(method, f"{self._path(kind)}{rest}", body)

    def list(self, *kinds):
        """By default, of every kind that Jobyard uses. Helm's own records are left out."""
        return [
            each | {"kind": kind}
            for kind in kinds or _VERSIONS
            for each in self.call("GET", kind)["items"]
            if not each["metadata"]["name"].startswith("sh.helm.")
        ]

    def names(self, *kinds):
        return {f"{each['kind']}/{each['metadata']['name']}" for each in self.list(*kinds)}

    def admitted(self):
        """The workloads' names, once the controllers have made a pod from the present template of each."""

        def makers():
            found = self.list("Deployment", "ReplicaSet", "StatefulSet", "Job", "Pod")
            pods = [each["metadata"] for each in found if each["kind"] == "Pod"]
            owners = {owner["uid"] for pod in pods for owner in pod.get("ownerReferences", ())}
            revisions = {pod["labels"].get("controller-revision-hash") for pod in pods}
            templates = [
                each["spec"]["template"]["spec"]
                for each in found
                if each["kind"] == "ReplicaSet" and each["metadata"]["uid"] in owners
            ]
            for each in found:
                for condition in each["status"].get("conditions", ()):
                    assert condition["type"] != "ReplicaFailure", condition["message"]
            has_pod = {
                "Deployment": lambda each: each["spec"]["template"]["spec"] in templates,
                "StatefulSet": lambda each: (
                    each["status"].get("observedGeneration") == each["metadata"]["generation"]
                    and each["status"]["updateRevision"] in revisions
                ),
                "Job": lambda each: each["metadata"]["uid"] in owners,
            }
            workloads = [each for each in found if each["kind"] in has_pod]
            names = {each["metadata"]["name"] for each in workloads}
            return all(has_pod[each["kind"]](each) for each in workloads) and names

        return until(makers)

    def _path(self, kind):
        version = _VERSIONS[kind]
        return f"/{'api' if version == 'v1' else 'apis'}/{version}/namespaces/{self.name}/{_plural(kind)}"
