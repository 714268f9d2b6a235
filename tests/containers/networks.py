"""Network namespaces on a bridge, which itself is in one. None reaches the host."""

import contextlib
import itertools
import secrets
from pathlib import Path

from harness import output

HUB_ADDRESS = "10.74.0.1"


class Network(contextlib.ExitStack):
    def __init__(self, hosts: Path) -> None:
        super().__init__()
        self.hosts = hosts  # Stands in for DNS.
        self.addresses: dict[str, str] = {}
        self._numbers = itertools.count(2)
        self._hub = self._add_namespace()
        output("ip", "-n", self._hub, "link", "add", "bridge0", "up", "type", "bridge")
        output("ip", "-n", self._hub, "address", "add", f"{HUB_ADDRESS}/24", "dev", "bridge0")
        self._write_hosts()

    def _add_namespace(self) -> str:
        name = f"firmlog-{secrets.token_hex(6)}"
        output("ip", "netns", "add", name)
        self.callback(output, "ip", "netns", "delete", name)
        output("ip", "-n", name, "link", "set", "lo", "up")
        return name

    def _write_hosts(self) -> None:
        lines = [f"{address} {name}\n" for name, address in self.addresses.items()]
        self.hosts.write_text("127.0.0.1 localhost\n" + "".join(lines))
        self.hosts.chmod(0o644)

    def on_hub(self, *command: str | Path) -> list[str | Path]:
        return ["ip", "netns", "exec", self._hub, *command]

    def attach(self, host: str) -> Path:
        """A new namespace with a new address, which `host` now resolves to."""
        self.detach(host)
        name, number = self._add_namespace(), next(self._numbers)
        self.addresses[host] = f"10.74.0.{number}"
        pair = "type", "veth", "peer", "name", "eth0", "netns", name
        output(
            "ip", "-n", self._hub, "link", "add", f"to{number}", "master", "bridge0", "up", *pair
        )
        output("ip", "-n", name, "address", "add", f"{self.addresses[host]}/24", "dev", "eth0")
        output("ip", "-n", name, "link", "set", "eth0", "up")
        self._write_hosts()
        return Path("/run/netns", name)

    def detach(self, host: str) -> None:
        """Its old address answers nothing, as a deleted pod's does not."""
        if address := self.addresses.pop(host, None):
            output("ip", "-n", self._hub, "link", "delete", "to" + address.split(".")[-1])
            self._write_hosts()
