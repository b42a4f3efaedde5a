"""Runs rendered pods as processes: init containers first, then the container, its probes and its end."""

import asyncio
import base64
import re
import signal

from tests.deploy.containers import Container, volume
from tests.deploy.rendering import find
from tests.support.waiting import until


def _expanded(text, variables):
    """As the kubelet does: $(NAME) is an earlier variable, and $$ is $."""
    return re.sub(
        r"\$\$|\$\((\w+)\)", lambda match: variables.get(match[1], match[0]) if match[1] else "$", text
    )


class Cluster:
    def __init__(self, manifests, images, folder, stack):
        self.manifests, self.images, self.folder, self.stack = manifests, images, folder, stack
        self.hosts = {}

    def data(self, kind, name, optional=False):
        try:
            data = find(self.manifests, kind, name)["data"]
        except IndexError:
            assert optional, f"there is no {kind} {name}"
            return {}
        return {
            key: base64.b64decode(text).decode() if kind == "Secret" else text for key, text in data.items()
        }

    def variables(self, container):
        found = {}
        for source in container.get("envFrom", ()):
            ((kind, reference),) = source.items()
            found |= self.data({"secretRef": "Secret", "configMapRef": "ConfigMap"}[kind], **reference)
        for variable in container.get("env", ()):
            if "value" in variable:
                found[variable["name"]] = _expanded(variable["value"], found)
                continue
            reference = variable["valueFrom"]["secretKeyRef"]
            secret = self.data("Secret", reference["name"])
            if reference["key"] in secret or not reference.get("optional"):
                found[variable["name"]] = secret[reference["key"]]
        return found

    def spec(self, name, kind="Deployment"):
        spec = find(self.manifests, kind, name)["spec"]
        return spec if kind == "Pod" else spec["template"]["spec"]

    async def start(self, name, kind="Deployment"):
        """A pod, once it is ready."""
        spec = self.spec(name, kind)
        volumes = {"data": volume(self.folder)}
        for each in spec["volumes"]:
            files = None
            if source := each.get("configMap"):
                files = self.data("ConfigMap", source["name"], source.get("optional"))
            elif source := each.get("secret"):
                files = self.data("Secret", source["secretName"], source.get("optional"))
            volumes[each["name"]] = volume(self.folder, files)
        for container in spec.get("initContainers", ()):
            init = self._run(container, volumes)
            assert await init.exit_code() == 0, init.output
        (container,) = spec["containers"]
        pod = Pod(spec, self._run(container, volumes))
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            if probe in container:
                await until(lambda probe=probe: pod.passes(probe), 60)
        return pod

    def address(self, service, pod):
        """The Service's name and port, and where they lead."""
        (port,) = find(self.manifests, "Service", service)["spec"]["ports"]
        return f"{service}:{port['port']}", f"127.0.0.1:{pod.port(port['targetPort'])}"

    def _run(self, container, volumes):
        process = Container(
            container["command"] + container.get("args", []),
            self.variables(container),
            self.images[container["image"].rpartition("/")[2].partition(":")[0]],
            {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]},
            self.hosts,
            self.folder,
        )
        self.stack.callback(process.destroy)
        return process


class Pod:
    def __init__(self, spec, process):
        self._spec, (self._container,), self.process = spec, spec["containers"], process

    def port(self, name):
        (number,) = [port["containerPort"] for port in self._container["ports"] if port["name"] == name]
        return self.process.ports[str(number)]

    async def passes(self, probe):
        assert self.process.popen.poll() is None, self.process.output
        request = self._container[probe]["httpGet"]
        self.process.port = self.port(request["port"])
        return await self.process.probe(request["path"]) == 200

    async def delete(self):
        """It must end well, and before Kubernetes would kill it."""
        async with asyncio.timeout(self._spec["terminationGracePeriodSeconds"]):
            if hook := self._container.get("lifecycle"):
                assert (
                    await asyncio.to_thread(self.process.execute(hook["preStop"]["exec"]["command"]).wait)
                    == 0
                )
            self.process.signal(signal.SIGTERM)
            assert await self.process.exit_code() == 0, self.process.output
