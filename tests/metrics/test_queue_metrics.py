"""The metrics of queues, after known work."""

import os
import re
import time
from pathlib import Path

from harness import background, eventually
from watched import Watched

IDLE = {
    "backlog_records": 0,
    "oldest_age_seconds": 0,
    "leased_records": 0,
    "retrying_records": 0,
    "rejected_records": 0,
    "workers": 0,
    "stopped": 0,
    "done_total": 0,
    "retries_total": 0,
    "dead_letters_total": 0,
}


def metrics_of(daemon: Watched, queue: str) -> dict[str, float]:
    series = re.compile(rf'firmlog_queue_(\w+){{log="jobs",queue="{queue}"}}')
    scraped = daemon.scrape().items()
    return {found[1]: value for name, value in scraped if (found := series.fullmatch(name))}


def assert_has_backlog(daemon: Watched, queue: str, **expected: int) -> None:
    # The daemon looks up the oldest record's time in the background.
    eventually(lambda: metrics_of(daemon, queue)["oldest_age_seconds"] > 0)
    assert metrics_of(daemon, queue) | {"oldest_age_seconds": 0} == IDLE | expected


def test_counts_finished_work_across_a_restart() -> None:
    with Watched() as daemon:
        daemon.cli("create", "jobs")
        daemon.cli("create", "dead")
        limits = "--backoff=1ms", "--max-attempts=3", "--dead-letters=dead"
        daemon.cli("queue", "create", "jobs", "mail", *limits)
        daemon.cli("queue", "create", "jobs", "unworked")
        assert metrics_of(daemon, "mail") == IDLE
        assert daemon.scrape()['firmlog_objects{kind="queues"}'] == 2
        assert daemon.scrape()['firmlog_objects_limit{kind="queues"}'] == 1000

        before = time.time()
        daemon.cli("append", "jobs", "good", "bad", "good")
        after = time.time()
        daemon.cli("work", "jobs", "mail", "--until-empty", "--", "grep", "-q", "good")
        finished = IDLE | {"done_total": 2, "retries_total": 3, "dead_letters_total": 1}
        assert metrics_of(daemon, "mail") == finished
        assert_has_backlog(daemon, "unworked", backlog_records=3)
        least = time.time() - after
        age = metrics_of(daemon, "unworked")["oldest_age_seconds"]
        assert least <= age <= time.time() - before

        daemon.restart()
        assert metrics_of(daemon, "mail") == finished
        daemon.cli("queue", "delete", "jobs", "unworked")
        assert metrics_of(daemon, "unworked") == {}


def test_shows_work_under_way(tmp_path: Path) -> None:
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    with Watched() as daemon:
        daemon.cli("create", "jobs")
        daemon.cli("queue", "create", "jobs", "mail", "--backoff=5m")
        daemon.cli("append", "jobs", "fail", "fail", "wait", "fail")
        handler = "sh", "-c", 'grep -q wait && cat "$0"', str(gate)
        worker = daemon.cli_command("grpc", "work", "jobs", "mail", "--", *handler)
        # The gate opens for writing once the handler has it open for reading.
        with background(*worker), gate.open("w"):
            eventually(lambda: metrics_of(daemon, "mail")["retries_total"] == 2)
            waiting = {"retrying_records": 2, "retries_total": 2}
            assert_has_backlog(
                daemon, "mail", backlog_records=4, leased_records=1, workers=1, **waiting
            )
        eventually(lambda: metrics_of(daemon, "mail")["workers"] == 0)


def test_shows_a_queue_whose_dead_letters_are_refused() -> None:
    with Watched() as daemon:
        daemon.cli("create", "jobs")
        daemon.cli("create", "dead")
        daemon.cli("queue", "create", "jobs", "mail", "--max-attempts=1", "--dead-letters=dead")
        daemon.cli("fence", "dead")
        daemon.cli("append", "jobs", "bad")
        with background(*daemon.cli_command("grpc", "work", "jobs", "mail", "--", "false")):
            eventually(lambda: metrics_of(daemon, "mail")["stopped"] == 1)
            stuck = {"rejected_records": 1, "stopped": 1, "retries_total": 1}
            assert_has_backlog(daemon, "mail", backlog_records=1, workers=1, **stuck)
