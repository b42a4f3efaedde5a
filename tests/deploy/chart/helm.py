"""Helm, with no cluster or with that of the tests, and never with that of whoever runs them."""

import json
import os
import subprocess
from pathlib import Path

from tests.deploy.rendering import DEPLOY, parse
from tests.support.processes import ROOT

CHART = DEPLOY / "chart"
PATH = f"{ROOT}/.tools/chart/bin:{os.environ['PATH']}"

(EVERYTHING,) = parse(Path(__file__).with_name("everything.yaml").read_text())
SHOP = {"name": "shop", "module": "shop:app", "image": "jobyard-example:0.1.0"}
EXTERNAL = {
    "existingSecret": "jobyard",
    "authoritiesConfigMap": "jobyard-authorities",
    "postgresql": {"bundled": False, "external": {"secret": "jobyard", "caFile": "postgres.pem"}},
    "nats": {"bundled": False, "external": {"secret": "jobyard", "caFile": "nats.pem"}},
    "executors": [SHOP | {"natsSecret": "shop-executor"}],
}


class Refused(Exception):
    pass


class Helm:
    def __init__(self, home, kubeconfig, namespace):
        self.namespace = namespace
        self._environment = {"PATH": PATH, "HOME": str(home), "KUBECONFIG": str(kubeconfig)}

    def __call__(self, *arguments, values=None):
        options = ["--namespace", self.namespace, *(["--values", "-"] if values else [])]
        done = subprocess.run(
            ["helm", *map(str, arguments), *options],
            input=json.dumps(values),
            env=self._environment,
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise Refused(done.stdout + done.stderr)
        return done.stdout

    def template(self, release, values):
        return parse(self("template", release, CHART, values=values))
