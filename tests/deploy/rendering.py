"""What the real tools make of the files in deploy/."""

import functools
import json
import shutil
import subprocess

from ruamel.yaml import YAML

from tests.support.node import npm_ci
from tests.support.processes import ROOT, free_port

DEPLOY = ROOT / "deploy"
CUSTOM_KINDS = ["HTTPRoute", "PrometheusRule", "ScaledObject", "ServiceMonitor"]

# It keeps what is applied in a file. Whatever needs no cluster goes to the real kubectl.
_KUBECTL = """#!/bin/sh
case "$1" in
    apply)
        for file; do :; done
        cat "${{file#--filename=}}" >{state}/latest
        (cat {state}/latest; echo ---) >>{state}/applied
        if grep -q '^kind: Secret' {state}/latest; then
            cp {state}/latest "{state}/secret-$(sed -n 's/^  name: //p' {state}/latest)"
        fi ;;
    get)
        for output; do :; done
        kept="{state}/secret-$3"
        [ ! -e "$kept" ] || {kubectl} label --local --filename="$kept" a=b "$output" ;;
    rollout) ;;
    *) exec {kubectl} "$@" ;;
esac
"""
_DOCKER = """#!/bin/sh
echo "$@" >>{state}/docker
[ "$1" != compose ] || docker-compose config >{state}/applied
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def parse(text):
    return [document for document in YAML(typ="safe", pure=True).load_all(text) if document]


@functools.cache
def render(folder):
    return parse(run("kubectl", "kustomize", DEPLOY / "kubernetes" / folder))


def find(manifests, kind, name):
    """The last of that name, which is the one that counts."""
    return [each for each in manifests if (each["kind"], each["metadata"]["name"]) == (kind, name)][-1]


def faults_of(custom_resources):
    """For each, how it departs from the schema of its definition."""
    here = ROOT / "tests/deploy"
    npm_ci(here)
    return json.loads(run("node", here / "custom_resources.cjs", input=json.dumps(custom_resources)))


class TrialScript:
    """`deploy/trial`, in a copy of its folder, with stand-ins for the engine and the API server."""

    def __init__(self, folder, environment):
        self.deploy, self.state = folder / "deploy", folder / "state"
        shutil.copytree(DEPLOY, self.deploy, ignore=shutil.ignore_patterns(".env"))
        self.state.mkdir()
        for name, script in (("kubectl", _KUBECTL), ("docker", _DOCKER)):
            (self.state / "bin").mkdir(exist_ok=True)
            (self.state / "bin" / name).write_text(
                script.format(state=self.state, kubectl=shutil.which("kubectl"))
            )
            (self.state / "bin" / name).chmod(0o755)
        # So that nothing can reach a cluster of whoever runs the tests.
        nowhere = {
            "clusters": [{"name": "none", "cluster": {"server": f"http://127.0.0.1:{free_port()}"}}],
            "contexts": [{"name": "none", "context": {"cluster": "none"}}],
            "current-context": "none",
        }
        (self.state / "config").write_text(json.dumps(nowhere))
        self.environment = {
            "PATH": f"{self.state}/bin:{environment['PATH']}",
            "HOME": str(self.state),
            "KUBECONFIG": str(self.state / "config"),
        }

    def run(self, *arguments):
        """Returns what it applied."""
        (self.state / "applied").write_text("")
        run(self.deploy / "trial", *arguments, env=self.environment)
        return parse((self.state / "applied").read_text())
