"""Each stated limit: it can be reached at a fair price, and one more is refused cheaply."""

import contextlib
import re
import resource
import socket
import subprocess
from collections.abc import Callable, Iterator
from typing import NamedTuple

import grpc
import pytest

from firmlog.v1 import firmlog_pb2 as pb
from harness import PATIENCE_SECONDS
from jobs import Jobs, RefusalError
from victim import KIB, MIB, Rpc, Victim, error_of

# What a refusal may add to the daemon's private memory. An allocation past it ends the daemon.
REFUSAL_MEMORY = 128 * MIB
REFUSAL_CPU_SECONDS = 1


class Limit(NamedTuple):
    job: str  # A method of Jobs.
    size: int
    reason: int
    is_count: bool = False
    is_slow: bool = False

    def reach(self, jobs: Jobs, size: int) -> None:
        getattr(jobs, self.job)(range(size) if self.is_count else size)

    def exceed(self, jobs: Jobs) -> None:
        getattr(jobs, self.job)(range(self.size, self.size + 1) if self.is_count else self.size + 1)


LIMITS = [
    Limit("record_bytes", MIB, pb.REASON_TOO_LARGE),
    Limit("batch_bytes", 3 * MIB, pb.REASON_TOO_LARGE),
    Limit("batch_records", 32_768, pb.REASON_TOO_LARGE),
    Limit("key_bytes", MIB, pb.REASON_TOO_LARGE),
    Limit("headers", 64, pb.REASON_TOO_LARGE),
    Limit("header_name_bytes", 255, pb.REASON_TOO_LARGE),
    Limit("header_value_bytes", 65_535, pb.REASON_TOO_LARGE),
    Limit("log_name_bytes", 128, pb.REASON_INVALID_ARGUMENT),
    Limit("cursor_name_bytes", 128, pb.REASON_INVALID_ARGUMENT),
    Limit("producer_name_bytes", 128, pb.REASON_INVALID_ARGUMENT),
    Limit("retry_window", 64, pb.REASON_SEQUENCE_EXPIRED),
    Limit("session_batches", 1024, pb.REASON_TOO_LARGE),
    Limit("session_message_bytes", 4 * MIB, pb.REASON_TOO_LARGE),
    Limit("append_message_bytes", 4 * MIB, pb.REASON_TOO_LARGE),
    Limit("other_message_bytes", 16 * KIB, pb.REASON_TOO_LARGE),
    Limit("backup_request_bytes", 8 * MIB, pb.REASON_TOO_LARGE),
    Limit("calls_in_progress", 10_000, pb.REASON_LIMIT_REACHED, is_slow=True),
    Limit("cursors_of_a_log", 1000, pb.REASON_LIMIT_REACHED, is_count=True),
    Limit("rings", 1024, pb.REASON_LIMIT_REACHED, is_count=True),
    Limit("streams", 10_000, pb.REASON_LIMIT_REACHED, is_count=True, is_slow=True),
    Limit("logs", 10_000, pb.REASON_LIMIT_REACHED, is_count=True, is_slow=True),
    Limit("producers_of_a_log", 100_000, pb.REASON_LIMIT_REACHED, is_count=True, is_slow=True),
    Limit("producers", 200_000, pb.REASON_LIMIT_REACHED, is_count=True, is_slow=True),
    Limit("cursors", 100_000, pb.REASON_LIMIT_REACHED, is_count=True, is_slow=True),
    Limit("keys", 10_000_000, pb.REASON_LIMIT_REACHED, is_count=True, is_slow=True),
]


each_limit = pytest.mark.parametrize(
    "limit",
    [pytest.param(it, id=it.job, marks=[pytest.mark.long] * it.is_slow) for it in LIMITS],
)


@contextlib.contextmanager
def serving() -> Iterator[tuple[Victim, Jobs]]:
    with Victim(parent="/dev/shm") as daemon, contextlib.ExitStack() as stack:
        daemon.start()
        yield daemon, Jobs(daemon, stack)


def refusal_under_a_cap(daemon: Victim, job: Callable[[], None]) -> pb.Error:
    cap = daemon.memory("VmData") + REFUSAL_MEMORY
    resource.prlimit(daemon.pid, resource.RLIMIT_DATA, (cap, cap))
    before = daemon.cpu_seconds()
    try:
        job()
    except RefusalError as refusal:
        error = refusal.error
    except grpc.RpcError as failure:
        error = error_of(failure)
    else:
        pytest.fail("it was not refused")
    assert daemon.cpu_seconds() - before < REFUSAL_CPU_SECONDS
    return error


@each_limit
def test_the_limit_works_and_one_more_is_refused(limit: Limit) -> None:
    with serving() as (daemon, jobs):
        limit.reach(jobs, limit.size)
        error = refusal_under_a_cap(daemon, lambda: limit.exceed(jobs))
        assert error.reason == limit.reason, error
        assert str(limit.size) in error.message.replace(",", "")
        Rpc(daemon).Append(log="a", records=[{}])
        daemon.restart()
        assert Rpc(daemon).DescribeLog(log="a").log.next_lsn > 1


def refusals(daemon: Victim) -> dict[str, int]:
    series = re.findall(r'refusals_total{reason="(\w+)"} (\d+)', Rpc(daemon).GetMetrics().text)
    return {reason: int(count) for reason, count in series if count != "0"}


@pytest.mark.parametrize(
    "job",
    ["record_bytes", "session_batches", "session_message_bytes", "append_message_bytes", "rings"],
)
def test_a_refused_append_is_counted_once(job: str) -> None:
    (limit,) = (limit for limit in LIMITS if limit.job == job)
    with serving() as (daemon, jobs):
        if limit.is_count:
            limit.reach(jobs, limit.size)
        with pytest.raises((RefusalError, grpc.RpcError)):
            limit.exceed(jobs)
        assert refusals(daemon) == {"limit_reached" if limit.is_count else "too_large": 1}


def test_a_message_past_what_grpc_takes() -> None:
    with serving() as (daemon, jobs):
        error = refusal_under_a_cap(daemon, lambda: jobs.append_message_bytes(16 * MIB))
        assert error.reason == pb.REASON_TOO_LARGE
    with serving() as (daemon, jobs):
        error = refusal_under_a_cap(daemon, lambda: jobs.append_message_bytes(16 * MIB + 1))
        assert "RESOURCE_EXHAUSTED" in error.message
        jobs.append_message_bytes(KIB)
        assert "invalid_argument" not in refusals(daemon)


def test_a_page_of_logs_is_cut_to_its_limit() -> None:
    with serving() as (daemon, jobs):
        jobs.logs(range(1001))
        for size in 0, 1000, 1001, 2**32 - 1:
            page = Rpc(daemon).ListLogs(page_size=size)
            assert len(page.logs) == 1000
            assert len(Rpc(daemon).ListLogs(page_token=page.next_page_token).logs) == 1


def cost(limit: Limit, size: int) -> tuple[float, int]:
    """The daemon's CPU seconds for the job, and the rise of its peak resident memory."""
    with serving() as (daemon, jobs):
        cpu, memory = daemon.cpu_seconds(), daemon.memory("VmHWM")
        limit.reach(jobs, size)
        return daemon.cpu_seconds() - cpu, daemon.memory("VmHWM") - memory


@pytest.mark.long
@each_limit
def test_cost_grows_no_faster_than_the_job(limit: Limit) -> None:
    small_cpu, small_memory = cost(limit, limit.size // 10)
    cpu, memory = cost(limit, limit.size)
    print(
        f"{limit.job}: CPU {small_cpu:.3f} s to {cpu:.3f} s,"
        f" memory {small_memory / MIB:.1f} MiB to {memory / MIB:.1f} MiB"
    )
    # Twice the ratio leaves room for cache misses and for tables that double. A square is 100.
    assert cpu <= 20 * small_cpu + 0.02
    assert memory <= 20 * small_memory + 2 * MIB


def check_config(daemon: Victim, flag: str) -> "subprocess.CompletedProcess[str]":
    name = flag.split("=")[0] + "="
    command = [word for word in daemon.command() if not word.startswith(name)]
    limits = f"--data={REFUSAL_MEMORY}", f"--stack={256 * KIB}"
    command = ["prlimit", *limits, *command, flag, "--check-config"]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def test_the_bounds_of_settings() -> None:
    with Victim() as daemon:
        for size in 64 * KIB, 64 * KIB + 1:
            (daemon.directory / str(size)).write_text("#" * size)
        for name, good, bad, naming in (
            ("journal-size", "16MiB", 16 * MIB - 1, "16MiB"),
            ("journal-size", "4GiB", 4096 * MIB + 1, "4GiB"),
            ("scrub-rate", "64KiB", 64 * KIB - 1, "64KiB"),
            ("scrub-rate", "1GiB", 1024 * MIB + 1, "1GiB"),
            ("max-logs", 100_000, 100_001, 100_000),
            ("max-keys", 500_000_000, 500_000_001, 500_000_000),
            ("max-log-keys", 500_000_000, 500_000_001, 500_000_000),
            ("max-producers", 1_000_000, 1_000_001, 1_000_000),
            ("max-cursors", 1_000_000, 1_000_001, 1_000_000),
            ("max-client-rows", 20_000_000, 20_000_001, 20_000_000),
            ("spin", "1s", "1000001us", "1s"),
            ("socket", *(f"{daemon.directory}/".ljust(n, "s") for n in (107, 108)), "107"),
            ("config", *(daemon.directory / str(64 * KIB + n) for n in (0, 1)), "64"),
        ):
            passed = check_config(daemon, f"--{name}={good}")
            # This host may have no room for the largest journal.
            assert passed.returncode == 0 or "a new store needs 8" in passed.stderr, name
            refusal = check_config(daemon, f"--{name}={bad}")
            assert refusal.returncode != 0, name
            assert str(naming) in refusal.stderr


@pytest.mark.long
def test_the_largest_journal() -> None:
    costs = []
    for size in 400, 4096:
        with Victim("block", f"--journal-size={size}MiB") as daemon:
            daemon.start()
            Jobs(daemon, contextlib.ExitStack()).batch_bytes(3 * MIB)
            daemon.restart()
            assert Rpc(daemon).GetInfo().journal_bytes == size * MIB
            costs.append((daemon.cpu_seconds(), daemon.memory("VmHWM")))
    print("journal: CPU seconds and bytes of memory to recover", costs)
    assert all(large <= 20 * small for small, large in zip(*costs, strict=True))


@pytest.mark.long
def test_a_silent_connection_is_closed() -> None:
    with serving() as (daemon, _), socket.socket(socket.AF_UNIX) as silent:
        silent.connect(str(daemon.socket))
        silent.settimeout(8)
        with pytest.raises(TimeoutError):
            silent.recv(1)
        assert silent.recv(1) == b""


@pytest.mark.long
def test_a_peer_that_answers_no_ping_is_closed() -> None:
    with serving() as (daemon, _), socket.socket(socket.AF_UNIX) as mute:
        mute.connect(str(daemon.socket))
        empty_settings = bytes.fromhex("000000040000000000")
        mute.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + empty_settings)
        mute.settimeout(130)
        assert list(iter(lambda: mute.recv(KIB), b""))  # It returns at the hang-up.
