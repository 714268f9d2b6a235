"""One store, in the hands of this machine's daemon and an emulated arm64's in turn."""

import os
import random

import pytest

from harness import BUILD, ROOT, Daemon, eventually, output, run

ON_ARM = ["qemu-aarch64", "-L", str(ROOT / "build/arm64-root")]
NATIVE = [str(BUILD / "bin/firmlog")]
EMULATED = [*ON_ARM, str(ROOT / "build-arm64/bin/firmlog")]
# When qemu claims larger pages, it refuses system calls on libraries' static data, as gRPC's.
ARM_CLIENT = EMULATED if os.environ.get("QEMU_PAGESIZE", "4096") == "4096" else NATIVE


class Travelling(Daemon):
    on_arm = False

    def command(self):
        native, *flags = super().command()
        program = [*ON_ARM, str(ROOT / "build-arm64/bin/firmlogd")] if self.on_arm else [native]
        return [*program, *flags]


@pytest.mark.parametrize("medium", ["block", "emulated"])
@pytest.mark.parametrize("starts_on_arm", [False, True])
def test_each_opens_what_the_other_left(medium, starts_on_arm):
    chance = random.Random(1)
    lines = []
    flags = f"--medium={medium}", "--journal-size=16MiB", "--seal-after=1s", "--metrics=off"
    with Travelling(*flags, start=False) as daemon:
        daemon.on_arm = starts_on_arm
        for turn, end in enumerate([daemon.kill, daemon.kill, daemon.stop, daemon.stop]):
            daemon.start()
            if turn == 0:
                daemon.cli("create", "events", "--index-keys")
            # The ring is crossed too.
            client = [*(NATIVE if daemon.on_arm else ARM_CLIENT), f"--server=ring:{daemon.socket}"]
            for batch in range(2):
                new = [f"é{turn} {'x' * chance.randrange(2000)} n{i}\n" for i in range(300)]
                done = run(*client, "append", "events", f"--key=é{turn}", stdin="".join(new))
                assert done.returncode == 0, done.stderr
                lines += new
                if batch == 0:
                    eventually(lambda t=turn: len(list(daemon.directory.rglob("*.zst"))) > t)
            assert output(*client, "read", "events") == "".join(lines)
            assert output(*client, "read", "events", "--key=é0") == "".join(lines[:600])
            found = output(*client, "read", "events", "--grep=x n29$|n177")
            assert found == "".join(x for x in lines if x.endswith(("x n29\n", "n177\n")))
            end()
            daemon.on_arm ^= True
            output(
                *(EMULATED if daemon.on_arm else NATIVE),
                "verify",
                f"--data={daemon.directory}/data",
            )


def test_dax_is_refused():
    with Travelling("--medium=dax", start=False) as daemon:
        daemon.on_arm = True
        assert not daemon.try_start()
        assert "only for x86-64" in daemon.output()
