"""A queue whose workers, daemon and leaders are killed."""

import contextlib
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import pytest

import firmlog
import queue_worker
from group import refusal_of, running_group
from harness import PATIENCE_SECONDS, background, eventually
from victim import Victim

LEASE_MILLIS = 500
MAX_ATTEMPTS = 5
EXPIRY = b"lease"  # In the error of an attempt whose lease ran out.
FATES = {b"fine": 88, b"flaky": 7, b"reject": 3, b"doomed": 1, b"slow": 1}


def worker_command(address: str, concurrency: int) -> list[str]:
    return [sys.executable, queue_worker.__file__, address, str(concurrency)]


class Crew:
    """Workers' processes, each replaced when it dies. None may end in any other way."""

    def __init__(self, address: str, size: int, concurrency: int) -> None:
        self.deaths = 0
        self._command = worker_command(address, concurrency)
        self._workers = [self._spawn() for _ in range(size)]
        self._ending = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise)
        self._supervisor.start()

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, *failure: object) -> None:
        self._ending.set()
        self._supervisor.join()
        for worker in self._workers:
            worker.kill()
        codes = {worker.wait() for worker in self._workers}
        assert failure[0] or codes == {-signal.SIGKILL}

    def pick(self, dice: random.Random) -> "subprocess.Popen[bytes]":
        return dice.choice(self._workers)

    def _spawn(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(self._command, stdout=subprocess.DEVNULL)

    def _supervise(self) -> None:
        while not self._ending.wait(0.01):
            for index, worker in enumerate(self._workers):
                if worker.poll() == -signal.SIGKILL:
                    self.deaths += 1
                    self._workers[index] = self._spawn()


def prepare(client: firmlog.Client, **settings: Any) -> firmlog.Log:
    for log in "in", "out", "dead":
        client.log(log).create()
    usual: dict[str, Any] = {
        "lease_millis": LEASE_MILLIS,
        "backoff_millis": 5,
        "max_backoff_millis": 50,
    }
    made = firmlog.QueueSettings(dead_letter_log="dead", **usual | settings)
    client.log("in").create_queue("q", made)
    return client.log("in")


def await_backlog(log: firmlog.Log, most: int) -> None:
    """It may take any time, as long as records keep finishing."""

    def backlog() -> int:
        time.sleep(0.05)
        return log.describe_queue("q").backlog

    def await_less_than(before: int) -> None:
        eventually(lambda: backlog() < before)

    try:
        while (left := backlog()) > most:
            await_less_than(left)
    except TimeoutError:
        pytest.fail(f"it is stuck: {log.describe_queue('q')} {log.list_pending('q', limit=20)}")


def new_records(dice: random.Random, count: int) -> list[firmlog.NewRecord]:
    """A fifth have the hot key, and a tenth have none."""
    keys = [b"hot"] * 20 + [b""] * 10 + [b"cold %d" % dice.randrange(500) for _ in range(70)]
    fates = dice.choices(list(FATES), list(FATES.values()), k=count)
    return [firmlog.NewRecord(fate, dice.choice(keys)) for fate in fates]


def check_dead_letter(letter: firmlog.Record, inputs: dict[int, firmlog.Record], most: int) -> int:
    """Returns the LSN that it came from."""
    headers = dict(letter.headers)
    lsn, attempts = int(headers["firmlog.lsn"]), int(headers["firmlog.attempts"])
    origin, error = inputs[lsn], headers["firmlog.error"]
    assert (headers["firmlog.log"], headers["firmlog.queue"]) == (b"in", b"q")
    assert (letter.body, letter.key, letter.headers[:-5]) == (origin.body, origin.key, ())
    if origin.body == b"reject" and error == b"rejected %d" % lsn:
        return lsn
    # Any record can have the bad luck to lose its worker at its last attempt.
    assert attempts >= most, letter
    is_own_failure = origin.body == b"doomed" and error == b"RuntimeError: failed %d" % lsn
    assert is_own_failure or EXPIRY in error, letter
    return lsn


def check_results(client: firmlog.Client, max_attempts: int) -> dict[int, firmlog.Record]:
    """Returns the dead letters, by the LSNs that they came from."""
    inputs = {record.lsn: record for record in client.log("in").read()}
    dead = [(check_dead_letter(r, inputs, max_attempts), r) for r in client.log("dead").read()]
    done, retries = [], 0
    for output in client.log("out").read():
        lsn, attempt = map(int, output.body.split())
        assert inputs[lsn].body in (b"fine", b"flaky", b"slow")
        assert inputs[lsn].key == output.key
        done.append((lsn, output))
        retries += attempt - 1
    assert Counter(lsn for lsn, _ in done + dead) == Counter(inputs.keys())

    by_key = defaultdict(list)
    for _, end in sorted(done + dead, key=lambda pair: pair[0]):
        by_key[end.key].append(end)
    queue = client.log("in").describe_queue("q")
    for key, ends in by_key.items():
        if key and queue.settings.order_by_key:
            places = [end.lsn for end in ends if not end.headers]
            times = [end.time_unix_nanos for end in ends]
            assert (places, times) == (sorted(places), sorted(times)), key

    assert (queue.done, queue.dead, queue.floor_lsn) == (len(done), len(dead), len(inputs) + 1)
    assert (queue.backlog, queue.leased, queue.retrying, queue.rejected, queue.lost) == (0,) * 5
    assert queue.retries >= retries
    assert (queue.problem, client.log("in").list_pending("q")) == ("", [])
    return dict(dead)


def run_with_kills(
    address: str, kill_daemon: Callable[[], None], dice: random.Random, rounds: int
) -> str:
    """In each round a worker is killed, one is frozen, and the daemon is killed, in any order."""
    with firmlog.connect(address, timeout=PATIENCE_SECONDS) as client:
        log = prepare(client, order_by_key=True, max_attempts=MAX_ATTEMPTS)
        appended = poisons = 0
        with Crew(address, size=3, concurrency=4) as crew:

            def freeze() -> None:
                worker = crew.pick(dice)
                worker.send_signal(signal.SIGSTOP)
                time.sleep(dice.uniform(0.5, 2) * LEASE_MILLIS / 1000)
                worker.send_signal(signal.SIGCONT)

            for _ in range(rounds):
                poison = firmlog.NewRecord(b"poison", dice.choice([b"", b"hot", b"cold 1"]))
                log.append_batch([poison])
                poisons += 1
                for harm in dice.sample([lambda: crew.pick(dice).kill(), freeze, kill_daemon], 3):
                    await_work(log)
                    appending = log.submit_batch(records := new_records(dice, 200))
                    time.sleep(dice.uniform(0.01, 0.15))
                    harm()
                    appending.result()
                    appended += len(records) + 1
                await_backlog(log, 1000)
            await_backlog(log, 0)
        assert log.describe().next_lsn == 1 + appended + poisons
        dead = Counter(
            letter.body.decode() for letter in check_results(client, MAX_ATTEMPTS).values()
        )
    assert dead["poison"] == poisons
    # Or a queue that gave up on everything would pass.
    assert dead["fine"] + dead["flaky"] + dead["slow"] <= rounds
    return f"{appended + poisons:,} records, {crew.deaths} workers died, dead: {dict(dead)}"


def await_work(log: firmlog.Log) -> None:
    """Waits for a sign that the queue has got over the last harm."""
    before = log.describe_queue("q").done
    log.append(b"fine")
    eventually(lambda: log.describe_queue("q").done > before)


def test_every_record_ends_once_through_kills_of_a_daemon(seed: int, long: bool) -> None:
    dice = random.Random(f"{seed} daemon")
    with Victim("block") as daemon:
        daemon.start()
        print(run_with_kills(daemon.tcp, daemon.restart, dice, 60 if long else 3))
        daemon.kill()
        assert daemon.tool("verify").returncode == 0


def test_every_record_ends_once_through_kills_of_leaders(seed: int, long: bool) -> None:
    dice = random.Random(f"{seed} group")
    with running_group("--spin=0s") as group:
        group.settle()

        def kill_leader() -> None:
            # It stays dead until another has taken over, which is then the next to be killed.
            group.leader.kill()
            eventually(lambda: any(refusal_of(member) is None for member in group.followers))
            group.settle()

        print(run_with_kills(group.address("grpc"), kill_leader, dice, 40 if long else 2))


@pytest.mark.parametrize("max_attempts", [1, 2])
def test_a_poison_record_takes_no_neighbour_with_it(max_attempts: int) -> None:
    with Victim() as daemon, contextlib.ExitStack() as stack:
        daemon.start()
        client = stack.enter_context(firmlog.connect(daemon.tcp))
        log = prepare(client, max_attempts=max_attempts, lease_millis=1000)
        # Some are running when it strikes, and some have yet to start.
        log.append_batch([b"slow", b"slow", b"poison", b"slow", b"slow", b"fine", b"fine"])
        with Crew(daemon.tcp, size=1, concurrency=3) as crew:
            await_backlog(log, 0)
        assert list(check_results(client, max_attempts)) == [3]
        assert max_attempts <= crew.deaths <= max_attempts + 1


def test_attempts_are_counted_across_restarts() -> None:
    with Victim() as daemon, contextlib.ExitStack() as stack:
        daemon.start()
        client = stack.enter_context(firmlog.connect(daemon.tcp))
        log = prepare(client, max_attempts=4)
        log.append(b"poison")
        for attempt, end in enumerate([daemon.kill, daemon.kill, daemon.stop, daemon.kill], 1):
            with background(*worker_command(daemon.tcp, 1)) as worker:
                assert worker.communicate(timeout=PATIENCE_SECONDS)[0] == f"{attempt}\n"
            if attempt == 1:  # A first lease is not journalled at once, as later ones are.
                eventually(lambda: log.describe_queue("q").retrying)
            end()
            daemon.start()
        await_backlog(log, 0)
        (letter,) = check_results(client, 4).values()
        assert dict(letter.headers)["firmlog.attempts"] == b"4"
