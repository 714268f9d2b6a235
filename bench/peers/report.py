"""Tables of each ratio and its verdict."""

from collections.abc import Iterable

from peers.results import Results
from peers.rows import NETWORK_PEERS, ROWS, SERVER_CPU, Check, checks_of, with_before
from peers.work import BEFORE, OPEN, RATE, RESTART, Key

NAMES = {
    "ring": "ring",
    "pinned": "ring",
    "grpc": "gRPC",
    "go": "gRPC from Go",
    "ring-java": "ring from Java",
    "java": "gRPC from Java",
    "go-tls": "TLS from Go",
    "group": "group from Go",
    "aeron": "Aeron",
    "kafka": "Kafka",
    "kafka-port": "Kafka port",
    "kafka-syncing": "Kafka syncing",
    "kafka-defaults": "Kafka at its defaults",
    "nats": "NATS",
    "valkey": "Valkey",
    "nats-library": "NATS with DoubleAck",
    "reader": "Following reader",
    "small-backlog": "Backlog of 100,000",
    "nats-group": "NATS",
    "valkey-tls": "Valkey",
    "floor": "Floor",
    "barrier": "One barrier",
    "file": "Plain file",
}
UNITS = {
    "_us": " µs",
    "_ms": " ms",
    "_mib": " MiB",
    "_percent": "%",
    "_second": "/s",
    "_barrier": " to a barrier",
}
COLUMNS = {
    "Work": "---",
    "firmlog": "--:",
    "Against": "---",
    "Ratio": "--:",
    "Rounds": "--:",
    "Target": "--:",
    "Verdict": "---",
    "CPU, µs": "---",
    "Wraps": "--:",
}


def number(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def unit_of(metric: str) -> str:
    return UNITS[metric[metric.rindex("_") :]]


def amount(value: float, metric: str) -> str:
    if metric == RATE and value >= 1e6:
        return f"{number(value / 1e6)} M/s"
    if metric.endswith("_us") and value >= 1e4:
        return f"{number(value / 1e3)} ms"
    return number(value) + unit_of(metric)


def name_of(other: Key, check: Check) -> str:
    if other.system.endswith(BEFORE):
        return "Before"
    if other.system != check.ours.system:
        return NAMES[other.system]
    return "1 GB" if other.work.startswith(RESTART) else "One log"


def label_of(check: Check, results: Results) -> str:
    label = f"{NAMES[check.ours.system]}, {check.ours.medium}: {check.label}"
    if check.ours.work.startswith(OPEN):
        return f"{label} at {amount(results.figure(check.ours, 'offered'), RATE)}"
    return label


def comparable(keys: tuple[Key, ...], results: Results) -> bool:
    # With --keep, some may have run again without the others.
    return all(key in results.rounds for key in keys) and (
        len({contest for key in keys for contest in results.values(key, "contest")}) == 1
    )


def measured(checks: list[Check], results: Results) -> list[Check]:
    return [check for check in checks if comparable((check.ours, *check.theirs), results)]


def ratio(metric: str, ours: float, *theirs: float) -> float:
    """Compares with the best of the others."""
    return ours / (max if metric == RATE else min)(theirs)


def cells(check: Check, results: Results) -> dict[str, str]:
    metric, keys = check.metric, (check.ours, *check.theirs)
    score, *theirs = (results.figure(key, metric) for key in keys)
    row = {"Work": label_of(check, results), "firmlog": amount(score, metric)}
    if theirs:
        named = zip(check.theirs, theirs, strict=True)
        row["Against"] = ", ".join(f"{name_of(k, check)} {amount(v, metric)}" for k, v in named)
        score = ratio(metric, score, *theirs)
        row["Ratio"] = f"{score:.2f}"
        rounds = zip(*(results.values(key, metric) for key in keys), strict=True)
        if len(ratios := [ratio(metric, *values) for values in rounds]) > 1:
            row["Rounds"] = f"{min(ratios):.2f} to {max(ratios):.2f}"
    if check.target is not None:
        bound = f"{check.target:.3g}" if theirs else amount(check.target, metric)
        row["Target"] = f"{'≥' if metric == RATE else '≤'} {bound}"
        met = score >= check.target if metric == RATE else score <= check.target
        row["Verdict"] = "met" if met else "**missed**"
    if metric == RATE:
        row["CPU, µs"] = "; ".join(
            " + ".join(f"{results.figure(key, side):.3g}" for side in (SERVER_CPU, "load_cpu_us"))
            for key in keys
        )
    if metric in (RATE, "p99_9_us") and (wraps := sum(results.values(check.ours, "wraps"))) > 0.05:
        row["Wraps"] = f"{wraps:.1f}"
    return row


def table(checks: list[Check], results: Results, columns: Iterable[str] = COLUMNS) -> list[str]:
    body = [cells(check, results) for check in checks]
    used = [name for name in columns if any(name in row for row in body)]
    lines = (used, [COLUMNS[n] for n in used], *([row.get(n, "") for n in used] for row in body))
    return [f"| {' | '.join(line)} |" for line in lines]


def tables(results: Results) -> str:
    about = results.about
    lines = [f"{about['plan']['name'].capitalize()} run on {about['machine']}.", ""]
    lines += ["; ".join(about["versions"]), ""]
    flushes = [
        f"{NAMES[key.system]} {results.figure(key, 'flushes_per_append'):.1f}"
        for key in (
            Key("disk", system, "one") for system in ("ring", "grpc", "aeron", *NETWORK_PEERS)
        )
        if key in results.rounds
    ]
    if flushes:
        lines += [f"Disk flushes for each lone append: {', '.join(flushes)}.", ""]
    for title, checks in (*ROWS.values(), ("Against --before", with_before(checks_of(ROWS)))):
        if shown := measured(checks, results):
            lines += [f"### {title}", "", *table(shown, results), ""]
    return "\n".join(lines)
