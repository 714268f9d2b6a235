"""Installing outside the checkout, the README's code and the examples."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import firmlog
from harness import ROOT, Daemon, background, eventually

PACKAGE = ROOT / "client/python"


def run(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True, timeout=170)


def test_a_wheel_and_a_git_url_install(daemon: Daemon, tmp_path: Path) -> None:
    repository = tmp_path / "repository"
    shutil.copytree(PACKAGE, repository / "client/python")
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]:
        run("git", *identity, *command, cwd=repository)
    pip = sys.executable, "-m", "pip", "--disable-pip-version-check"
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, PACKAGE)
    (wheel,) = tmp_path.glob("firmlog-*-py3-none-any.whl")

    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    program = (
        "import firmlog, firmlog.aio, sys\n"
        "with firmlog.connect(sys.argv[1]) as client:\n"
        "    print(client.log('a').append(b'x').lsn, firmlog.__path__[0])"
    )
    # Binary packages only, which shows that no compiler is needed.
    install = *pip, "--python", python, "install", "--no-compile", "--only-binary=:all:"
    url = f"git+{repository.as_uri()}#subdirectory=client/python"
    for lsn, (source, transport) in enumerate([(str(wheel), "grpc"), (url, "ring")], 1):
        run(*install, source)
        printed, place = run(python, "-I", "-c", program, daemon.address(transport)).split(None, 1)
        installed = Path(place.strip())
        assert int(printed) == lsn
        assert installed.is_relative_to(tmp_path / "venv")
        assert (installed / "py.typed").exists()
        run(*pip, "--python", python, "uninstall", "--yes", "firmlog")


def test_the_readme(daemon: Daemon) -> None:
    blocks = re.findall(r"```python\n(.*?)```", (PACKAGE / "README.md").read_text(), re.DOTALL)
    output = run(sys.executable, "-c", "\n".join(blocks))
    assert output.startswith("1\n1 b'hello'\nthe next LSN is 1004\nb'order 0'\n")
    assert daemon.cli("read", "invoices").splitlines()[:2] == [b"for hello", b"for order 1"]
    assert daemon.cli("read", "stock") == b"-1 pear\n"
    assert sorted(daemon.cli("read", "thumbnails").splitlines()) == [b"small a.png", b"small b.png"]
    assert daemon.cli("read", "images.dead") == b"c.txt\n"
    *_, order, message = daemon.cli("read", "orders").splitlines()
    assert order == b"order 99"
    assert json.loads(message).items() >= {("msg", "stock is low"), ("item", 7)}


def test_the_audit_log(daemon: Daemon) -> None:
    audit = sys.executable, ROOT / "examples/python/audit_log.py"
    actions = [("alice", "logged in"), ("bob", 'said "hi"\ntwice'), ("alice", "déconnectée")]
    assert [run(*audit, "record", *action) for action in actions] == ["1\n", "2\n", "3\n"]
    daemon.restart()
    entries = [json.loads(line) for line in run(*audit, "show").splitlines()]
    assert [(entry["actor"], entry["action"]) for entry in entries] == actions
    since = run(*audit, "show", "--actor", "alice", "--since", entries[1]["time"])
    assert json.loads(since) == entries[2]
    with pytest.raises(subprocess.CalledProcessError):
        daemon.cli("delete", "audit")


def test_the_order_system(daemon: Daemon) -> None:
    def stored(log: str) -> list[dict[str, object]]:
        return [json.loads(line) for line in daemon.cli("read", log).splitlines()]

    def by(field: str, lines: list[dict[str, object]]) -> list[dict[str, object]]:
        return sorted(lines, key=lambda line: str(line[field]))

    program = sys.executable, ROOT / "examples/python/orders.py"
    for command in ["setup"], ["place", "30"], ["setup"], ["place", "20"]:
        run(*program, *command)
    orders = stored("orders")
    assert len({order["order"] for order in orders}) == 50
    bad = ["{", "[]", *(json.dumps(orders[0] | {"cents": c}) for c in (0, -1, 1.5, True, "1"))]
    daemon.cli("append", "orders", "--key", "c-1", stdin="\n".join(bad).encode())

    run(*program, "bill", "--until-empty")
    assert daemon.cli("read", "orders.dead").decode().splitlines() == bad
    # The sort is stable, so each customer's orders were paid in order.
    assert by("customer", stored("payments")) == by("customer", orders)
    with firmlog.connect() as client:
        for stop in signal.SIGINT, signal.SIGTERM:
            eventually(lambda: not client.log("payments").describe_queue("shipping").workers)
            with background(*program, "ship") as shipping:
                eventually(lambda: client.log("payments").describe_queue("shipping").workers)
                shipping.send_signal(stop)
                assert shipping.wait() == 0
    run(*program, "ship", "--until-empty")
    shipments = [{"order": order["order"], "customer": order["customer"]} for order in orders]
    assert by("order", stored("shipments")) == by("order", shipments)
