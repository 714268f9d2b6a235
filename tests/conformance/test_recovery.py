"""What clients see after a restore or a repair."""

import shutil

from harness import Daemon, Driver
from steps import batch, bodies, fails, read


def test_a_restored_log_has_gone_back_in_time(client: Driver, daemon: Daemon) -> None:
    data, saved = daemon.directory / "data", daemon.directory / "saved"
    old = client.append(log="a", records=batch(b"kept")).log_id
    daemon.cli("backup", str(saved))
    client.open_writer(writer="w", log="a", producer="p")
    client.append(writer="w", records=batch(b"lost"))
    client.open_reader(reader="r", log="a", follow=True)
    client.next(reader="r", count=2)

    daemon.kill()
    shutil.rmtree(data)
    daemon.cli("restore", str(saved), f"--data={data}")
    # The reader's next LSN is valid again by the time that it resumes.
    with daemon.elsewhere():
        daemon.cli("append", "a", "other", "more")
    daemon.start()

    log = client.describe_log(log="a").log
    assert (log.previous_id, log.rewound_to_lsn) == (old, 2)
    with fails("log_replaced", actual=log.id):
        client.next(reader="r", count=1)
    with fails("log_replaced", None, actual=log.id):
        client.append(writer="w", records=batch(b"no"))
    with fails("log_replaced", actual=log.id):
        read(client, "a", log_id=old)
    assert bodies(client, "a", log_id=log.id) == [b"kept", b"other", b"more"]


def test_a_reader_is_told_of_a_gap(client: Driver, daemon: Daemon) -> None:
    data = daemon.directory / "data"
    log_id = client.append(log="a", records=batch(b"before", b"rotten", b"after")).log_id
    daemon.stop()
    (file,) = (data / "archive").glob("*.log")
    file.write_bytes(file.read_bytes().replace(b"rotten", b"Rotten"))
    daemon.cli("repair", f"--data={data}")
    daemon.start()

    for follow in False, True:
        client.open_reader(reader=f"r{follow}", log="a", follow=follow)
        assert client.next(reader=f"r{follow}", count=1).records[0].body == b"before"
        with fails("corrupt", actual=2, actual_end=3):
            client.next(reader=f"r{follow}", count=1)
    assert bodies(client, "a", log_id=log_id, from_lsn=3) == [b"after"]
