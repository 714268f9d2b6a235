"""Tables of each ratio and its verdict."""

from peers.results import Results
from peers.rows import NETWORK_PEERS, RATE, ROWS, Check
from peers.work import OPEN, RESTART, WRAPS, Key

NAMES = {
    "ring": "ring",
    "pinned": "ring",
    "grpc": "gRPC",
    "go": "gRPC from Go",
    "aeron": "Aeron",
    "kafka": "Kafka",
    "nats": "NATS",
    "valkey": "Valkey",
    "empty": "Empty service",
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
    if other.system != check.ours.system:
        return NAMES[other.system]
    return "1 GB" if other.work.startswith(RESTART) else "One log"


def label_of(check: Check, results: Results) -> str:
    label = f"{NAMES[check.ours.system]}, {check.ours.medium}: {check.label}"
    if check.ours.work.startswith(OPEN):
        return f"{label} at {amount(results.figure(check.ours, 'offered'), RATE)}"
    return label


def comparable(keys: tuple[Key, ...], results: Results) -> bool:
    # With --keep, a peer may have been offered a new rate since firmlog ran.
    return all(key in results.rounds for key in keys) and (
        len({rate for key in keys for rate in results.values(key, "offered")}) <= 1
    )


def measured(checks: list[Check], results: Results) -> list[Check]:
    return [check for check in checks if comparable((check.ours, *check.theirs), results)]


def cells(check: Check, results: Results) -> list[str]:
    metric = check.metric
    score = ours = results.figure(check.ours, metric)
    theirs = {name_of(key, check): results.figure(key, metric) for key in check.theirs}
    if theirs:
        values = theirs.values()
        score /= sum(values) if check.summed else max(values) if metric == RATE else min(values)
    target = verdict = ""
    if check.target is not None:
        bound = f"{check.target:.3g}" if theirs else amount(check.target, metric)
        target = f"{'≥' if metric == RATE else '≤'} {bound}"
        met = score >= check.target if metric == RATE else score <= check.target
        verdict = "met" if met else "**missed**"
    wraps = sum(results.values(check.ours, "wraps"))
    spans_wraps = metric in (RATE, "p99_9_us") and check.ours.work != "read"
    return [
        label_of(check, results),
        amount(ours, metric),
        (" + " if check.summed else ", ").join(
            f"{name} {amount(value, metric)}" for name, value in theirs.items()
        ),
        f"{score:.2f}" if theirs else "",
        target,
        verdict,
        f"{wraps:.{0 if wraps >= WRAPS else 1}f}" if spans_wraps else "",
    ]


def table(checks: list[Check], results: Results, columns: int = 7) -> list[str]:
    header = ["Work", "firmlog", "Against", "Ratio", "Target", "Verdict", "Wraps"]
    rule = ["---", "--:", "---", "--:", "--:", "---", "--:"]
    body = [cells(check, results) for check in checks]
    used = [i for i in range(columns) if any(line[i] for line in body)]
    return ["| " + " | ".join(line[i] for i in used) + " |" for line in (header, rule, *body)]


def tables(results: Results) -> str:
    about = results.about
    name, passes = about["plan"]["name"].capitalize(), about["plan"]["passes"]
    lines = [f"{name} run of {passes} pass{'' if passes == 1 else 'es'} on {about['machine']}.", ""]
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
    for title, checks in ROWS.values():
        if shown := measured(checks, results):
            lines += [f"### {title}", "", *table(shown, results), ""]
    return "\n".join(lines)
