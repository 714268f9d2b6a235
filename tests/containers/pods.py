"""Renders the chart, and does for its StatefulSet what a cluster would."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from harness import ROOT, eventually, run
from networks import Network
from runtime import Container, Image

CHART = ROOT / "deploy/helm"


def helm(*command: str, values: Mapping[str, Any]) -> "subprocess.CompletedProcess[str]":
    return run("helm", *command, CHART, "--values=-", stdin=json.dumps(values))


def render(**values: Any) -> dict[str, Any]:
    """The objects by their kinds."""
    done = helm("template", "orders", "--namespace=shop", values=values)
    assert done.returncode == 0, done.stderr
    return {each["kind"]: each for each in yaml.safe_load_all(done.stdout) if each}


class Pod:
    """`directory` has a folder for each secret, and gets one for each volume."""

    def __init__(
        self, image: Image, network: Network, directory: Path, owner: Any, ordinal: int
    ) -> None:
        self._image, self._network, self._directory = image, network, directory
        self.name = f"{owner['metadata']['name']}-{ordinal}"
        service = f"{owner['spec']['serviceName']}.{owner['metadata']['namespace']}"
        self.host = f"{self.name}.{service}.svc.cluster.local"
        self._spec = owner["spec"]["template"]["spec"]
        (self._container,) = self._spec["containers"]
        self._claims = [each["metadata"]["name"] for each in owner["spec"]["volumeClaimTemplates"]]
        self._running = contextlib.ExitStack()

    def __enter__(self) -> "Pod":
        return self

    def __exit__(self, *failure: Any) -> None:
        self._running.__exit__(*failure)

    def _environment(self) -> dict[str, str]:
        variables: dict[str, str] = {}
        for each in self._container["env"]:
            if "valueFrom" in each:
                assert each["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}
            variables[each["name"]] = re.sub(
                r"\$\$|\$\((\w+)\)",
                lambda found: variables[found[1]] if found[1] else "$",
                each.get("value", self.name),
            )
        return variables

    def _volume(self, name: str) -> Path:
        path = self._directory / self.name / name
        group = self._spec["securityContext"]["fsGroup"]
        source: Any = next((each for each in self._spec["volumes"] if each["name"] == name), {})
        if name not in self._claims:
            shutil.rmtree(path, ignore_errors=True)
        if "secret" in source:
            shutil.copytree(self._directory / source["secret"]["secretName"], path)
            for file in path.iterdir():
                os.chown(file, 0, group)
                file.chmod(source["secret"]["defaultMode"])
        path.mkdir(parents=True, exist_ok=True)
        if name in self._claims:
            (path / "lost+found").mkdir(0o700, exist_ok=True)
        os.chown(path, 0, group)
        path.chmod(0o2775)
        return path

    def start(self, *flags: str) -> None:
        """As a new pod: with a new address, and the claims of the last."""
        mounts = {m["mountPath"]: self._volume(m["name"]) for m in self._container["volumeMounts"]}
        rights = self._spec["securityContext"]
        self.container = self._running.enter_context(
            Container(
                self._image,
                [*self._container["command"], *flags],
                mounts=mounts | {"/etc/hosts": self._network.hosts},
                environment=self._environment(),
                network=self._network.attach(self.host),
                user={"uid": rights["runAsUser"], "gid": rights["runAsGroup"]},
            )
        )

    def delete(self, signal: str = "TERM") -> int:
        code = self.container.stop(signal)
        self._network.detach(self.host)
        return code

    def lose_volumes(self) -> None:
        shutil.rmtree(self._directory / self.name)

    def get(self, port_name: str, path: str) -> "subprocess.CompletedProcess[str]":
        (port,) = (p["containerPort"] for p in self._container["ports"] if p["name"] == port_name)
        url = f"http://{self._network.addresses[self.host]}:{port}{path}"
        return run(*self._network.on_hub("curl", "--noproxy", "*", "-fsm5", url))

    def passes(self, probe: str) -> bool:
        assert self.container.process.poll() is None, self.container.output()
        request = self._container[probe]["httpGet"]
        return self.get(request["port"], request["path"]).returncode == 0

    def await_ready(self) -> None:
        eventually(lambda: self.passes("readinessProbe"), 0.05)
        assert self.passes("livenessProbe")
