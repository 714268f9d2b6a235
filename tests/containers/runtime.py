"""Runs the unpacked image under runc, with a read-only root and no capabilities."""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness import PATIENCE_SECONDS, eventually, run

USER = 7420
VOLUME = "/var/lib/firmlog"


class Image:
    def __init__(self, archive: Path, layout: Path) -> None:
        self.archive = archive
        self.bundle = layout / "bundle"
        (self.for_docker,) = json.loads((layout / "manifest.json").read_text())
        self.config = json.loads((layout / self.for_docker["Config"]).read_text())["config"]

    def new_volume(self, path: Path) -> Path:
        """As Docker makes one: like the image's directory."""
        own = self.bundle / f"rootfs{VOLUME}"
        shutil.copytree(own, path)
        os.chown(path, own.stat().st_uid, own.stat().st_gid)
        return path


class Container:
    """Starts at once. Without `network`, it has only a loopback of its own."""

    def __init__(
        self,
        image: Image,
        command: Sequence[str] = (),
        *,
        mounts: Mapping[str, Path] = {},
        environment: Mapping[str, str] = {},
        network: Path | None = None,
        cpus: float | None = None,
        user: Mapping[str, Any] = {},
    ) -> None:
        self._directory = Path(tempfile.mkdtemp(prefix="firmlog-"))
        self._runc = "runc", f"--root={self._directory}/state"
        self._id = f"firmlog-{secrets.token_hex(6)}"
        spec = json.loads((image.bundle / "config.json").read_text())
        spec["root"] = {"path": str(image.bundle / "rootfs"), "readonly": True}
        _set_process(spec["process"], command, environment, user)
        spec["mounts"] = [each for each in spec["mounts"] if each["destination"] != VOLUME] + [
            {"destination": target, "source": str(source), "options": ["bind"]}
            for target, source in mounts.items()
        ]
        for namespace in spec["linux"]["namespaces"]:
            if namespace["type"] == "network" and network:
                namespace["path"] = str(network)
        if cpus:
            spec["linux"]["resources"]["cpu"] = {"quota": int(cpus * 1e5), "period": 100_000}
        (self._directory / "config.json").write_text(json.dumps(spec))
        with (self._directory / "output").open("w") as file:
            self.process = subprocess.Popen(
                [*self._runc, "run", f"--bundle={self._directory}", self._id],
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                text=True,
            )

    def __enter__(self) -> "Container":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            print(self.output()[-4000:])
        run(*self._runc, "delete", "--force", self._id)
        self.process.kill()
        self.process.communicate()
        shutil.rmtree(self._directory)

    def output(self) -> str:
        return (self._directory / "output").read_text()

    def await_ready(self) -> None:
        eventually(lambda: " ready\n" in self.output() or self.process.poll() is not None)
        assert self.process.poll() is None, self.output()

    def execute(self, *command: str) -> "subprocess.CompletedProcess[str]":
        return run(*self._runc, "exec", self._id, *command)

    def status(self) -> dict[str, list[str]]:
        """What /proc says of its first process."""
        pid = json.loads(run(*self._runc, "state", self._id).stdout)["pid"]
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return {name: rest.split() for name, rest in (line.split(":", 1) for line in lines)}

    def stop(self, signal: str = "TERM") -> int:
        run(*self._runc, "kill", self._id, signal)
        return self.process.wait(PATIENCE_SECONDS)

    def finish(self) -> tuple[int, str]:
        """Ends its input, and gives its exit code and output."""
        self.process.communicate(timeout=PATIENCE_SECONDS)
        self.process.stdin = None
        return self.process.returncode, self.output()


def _set_process(
    process: dict[str, Any],
    command: Sequence[str],
    environment: Mapping[str, str],
    user: Mapping[str, Any],
) -> None:
    variables = dict(each.split("=", 1) for each in process["env"]) | dict(environment)
    process |= {
        "terminal": False,
        "capabilities": {},
        "args": list(command) or process["args"],
        "env": [f"{name}={value}" for name, value in variables.items()],
    }
    process["user"] |= user
