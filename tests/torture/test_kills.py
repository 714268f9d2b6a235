"""SIGKILL, again and again, under load from every client."""

import random
import time
from collections import Counter
from collections.abc import Iterator

import pytest

from crowd import Crowd, check_log, gather
from victim import KIB, Rpc, Victim


@pytest.fixture(scope="module")
def crowd() -> Iterator[Crowd]:
    with gather() as gathered:
        yield gathered


def cycle(daemon: Victim, crowd: Crowd, dice: random.Random) -> int:
    """Kills the daemon under load and brings it back. Returns how many starts it killed too."""
    crowd.await_progress()
    rpc = Rpc(daemon)
    # Enough to wrap the journal every few cycles, so that kills meet checkpoints.
    key = b"%d" % dice.randrange(1000)
    for _ in range(dice.randint(1, 8)):
        body = dice.randbytes(dice.randrange(1000 * KIB))
        lsn = rpc.Append(log="bulk", records=[{"key": key, "body": body}]).last_lsn
    rpc.SetCursor(log="bulk", cursor="c", next_lsn=lsn)
    rpc.Trim(log="bulk", before_lsn=lsn)
    time.sleep(dice.uniform(0, 0.02))
    daemon.kill()

    cut_short = 0
    while dice.random() < 0.25:
        daemon.launch()
        time.sleep(dice.uniform(0, 0.1))
        daemon.kill()
        assert daemon.exit_code == -9
        cut_short += 1
    daemon.start()
    assert "was not closed" in daemon.output()

    rpc = Rpc(daemon)
    latest = rpc.GetLatest(log="bulk", key=key)
    assert (latest.lsn, latest.record.body) == (lsn, body)
    assert rpc.GetCursor(log="bulk", cursor="c").cursor.next_lsn == lsn
    assert rpc.DescribeLog(log="bulk").log.first_lsn == lsn
    return cut_short


@pytest.mark.xdist_group("crowd")
def test_every_acknowledged_record_is_there_once_and_in_order(
    crowd: Crowd, medium: str, seed: int, long: bool
) -> None:
    rounds, kills = (50, 10) if long else (1, 3)
    dice = random.Random(f"{seed} {medium}")
    records = cut_short = 0
    with Victim(medium) as daemon:
        daemon.start()
        Rpc(daemon).CreateLog(log="bulk", settings={"index_keys": True})
        crowd.connect(daemon)
        earlier: dict[str, Counter[bytes]] = {}
        for number in range(rounds):
            crowd.start(str(number))
            cut_short += sum(cycle(daemon, crowd, dice) for _ in range(kills))
            logs = crowd.stop()
            # The round before is checked again, now that it has been through more kills.
            for log, acknowledged in (earlier | logs).items():
                check_log(daemon, log, acknowledged)
            for log in earlier:
                Rpc(daemon).DeleteLog(log=log)
            earlier = logs
            records += sum(counts.total() for counts in logs.values())
        daemon.kill()
        assert daemon.tool("verify").returncode == 0
    print(
        f"{medium}: {rounds * kills} kills under load, {cut_short} at a start, {records:,} records"
    )
