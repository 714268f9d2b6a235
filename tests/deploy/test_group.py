"""A group's members under a service manager, and on a network that changes."""

from pathlib import Path

from group import running_etcd, running_group
from harness import eventually, reserve_port, run
from service import Service


def free_address() -> str:
    with reserve_port() as holder:
        return f"127.0.0.1:{holder.getsockname()[1]}"


def test_a_member_feeds_the_watchdog_whatever_the_others_do(directory: Path) -> None:
    def member(name: str, *flags: str) -> Service:
        group = "--group=g", f"--member={name}", f"--etcd={etcd_address}", "--failover-timeout=5s"
        addresses = "--listen=127.0.0.1:0", f"--peer-listen={free_address()}"
        return Service(directory / name, *group, *addresses, *flags)

    with running_etcd() as (etcd_address, etcd), member("b") as follower:
        assert follower.hear() == "READY=1"
        assert follower.keeps_feeding_the_watchdog()  # It has no store yet.
        with member("a", "--bootstrap") as leader:
            assert leader.hear() == "READY=1"

            def is_served() -> bool:
                leader.forget()
                follower.forget()
                return run(*leader.command("create", "log", "--timeout=1s")).returncode in (0, 5)

            eventually(is_served)
            assert leader.cli("append", "log", "on both") == "1\n"
            assert follower.keeps_feeding_the_watchdog()
            with follower.stuck("sequencer"):
                assert follower.falls_silent()
            etcd.kill()
        assert follower.keeps_feeding_the_watchdog()


def test_a_member_is_found_again_after_its_name_has_led_to_another() -> None:
    with running_group(relayed=True) as group:
        group.settle()
        own, other = (group.relays[group.members.index(each)] for each in group.followers)
        moved = group.followers[0]
        target, own.target = own.target, other.target
        moved.stop()
        group.leader.cli("create", "events")
        eventually(lambda: other.target in own.targets_reached)
        own.target = target
        moved.start()
        eventually(lambda: moved.run("ring", "read", "--stale", "events").returncode == 0)
