"""Measures each client's latency and rates on each transport, through its driver.

`scripts/test bench-clients` builds what it needs and runs it.
"""

import argparse
import statistics
from collections import defaultdict

from harness import LANGUAGES, TRANSPORTS, Daemon, Driver

# Records in a batch, calls in flight, and the logs that a call commits to.
SHAPES = {
    "alone": (1, 1, 0),
    "commit": (1, 1, 3),
    "pipelined": (1, 1024, 0),
    "batches": (1000, 8, 0),
}


def measure(driver: Driver, shape: str, size: int, milliseconds: int) -> dict[str, float]:
    """Runs once on new logs, and checks that they have what was counted."""
    batch, window, parts = SHAPES[shape]
    name = f"bench-{driver.get_info().appended_batches}"
    logs = [f"{name}-{part}" for part in range(parts)] or [name]
    for log in logs:
        driver.create_log(log=log)
    result = driver.bench(
        log=name, size=size, batch=batch, window=window, parts=parts, duration_ms=milliseconds
    )
    stored = sum(driver.describe_log(log=log).log.next_lsn - 1 for log in logs)
    if stored != result.records:
        raise RuntimeError(f"{driver.language} counted {result.records} and stored {stored}")
    for log in logs:
        driver.delete_log(log=log)
    if parts:
        return {shape: result.p50_nanos / 1000}
    if window == 1:
        return {"p50": result.p50_nanos / 1000, "p99": result.p99_nanos / 1000}
    return {shape: result.records / result.nanos * 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transport", choices=TRANSPORTS, action="append")
    parser.add_argument("--size", type=int, default=100, help="bytes in a record")
    parser.add_argument("--milliseconds", type=int, default=400, help="of each measurement")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--medium", default="emulated")
    parser.add_argument("--directory", default="/dev/shm", help="where the store is made")
    options = parser.parse_args()

    for transport in options.transport or TRANSPORTS:
        languages = [each for each in LANGUAGES if (each, transport) != ("typescript", "ring")]
        figures: dict[tuple[str, str], list[float]] = defaultdict(list)
        with Daemon(f"--medium={options.medium}", parent=options.directory) as daemon:
            drivers = [Driver(language) for language in languages]
            for driver in drivers:
                driver.connect(address=daemon.address(transport))
                for shape in SHAPES:
                    # A JVM needs seconds to compile its hot paths.
                    warm_up = 3000 if driver.language == "java" else 200
                    measure(driver, shape, options.size, warm_up)
            # In turns, so that a slow spell of the machine hits every client.
            for _ in range(options.rounds):
                for shape in SHAPES:
                    for driver in drivers:
                        result = measure(driver, shape, options.size, options.milliseconds)
                        for name, value in result.items():
                            figures[driver.language, name].append(value)
            for driver in drivers:
                driver.quit()

        print(
            f"\n| {transport} | p50, µs | p99, µs | Pipelined, k/s | Batches, k/s | Commit / p50 |"
        )
        print("|---|--:|--:|--:|--:|--:|")
        for language in languages:
            p50, p99, pipelined, batches = (
                statistics.median(figures[language, name])
                for name in ("p50", "p99", "pipelined", "batches")
            )
            pairs = zip(figures[language, "commit"], figures[language, "p50"], strict=True)
            ratio = statistics.median(commit / alone for commit, alone in pairs)
            print(
                f"| {language} | {p50:.2f} | {p99:.2f} | {pipelined:,.0f} | {batches:,.0f} "
                f"| {ratio:.2f} |"
            )


if __name__ == "__main__":
    main()
