"""A worker's process, on the queue "q" of the log "in": queue_worker.py ADDRESS CONCURRENCY.

A record's body is its fate. One that is done puts its LSN and attempt in "out", under its key.
"""

import logging
import os
import signal
import sys
import time

import firmlog

FLAKY_FAILURES = 2


def handle(delivery: firmlog.Delivery) -> firmlog.Outputs:
    record, attempt = delivery.record, delivery.attempt
    time.sleep(record.lsn % 5 / 1000)  # So that records overtake each other, and kills meet them.
    match record.body:
        case b"poison":
            print(attempt, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        case b"reject":
            raise firmlog.Reject(f"rejected {record.lsn}")
        case b"doomed":
            raise RuntimeError(f"failed {record.lsn}")
        case b"flaky" if attempt <= FLAKY_FAILURES:
            raise RuntimeError(f"failed {record.lsn}")
        case b"slow":
            time.sleep(0.3)
    return [("out", firmlog.NewRecord(f"{record.lsn} {attempt}", record.key))]


def main(address: str, concurrency: str) -> None:
    logging.getLogger("firmlog").setLevel(logging.ERROR)
    with firmlog.connect(address, connect_wait=60, timeout=60) as client:
        count = int(concurrency)
        worker = client.log("in").worker("q", handle, concurrency=count, prefetch=count - 1)
        worker.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
