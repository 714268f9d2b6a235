"""What each experiment shows, and how to get from its figures what its paper published."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from papers.results import Panels, medians
from peers.report import number

VAN_RENEN = 'van Renen, Vogel, Leis et al., "Building blocks for persistent memory" (2020)'
INTEL = 'Intel, "Optimizing Write Ahead Logging with Intel Optane Persistent Memory" (2020)'
ICHIYANAGI = 'Ichiyanagi, "Applying PMDK to WAL operations for persistent memory" (2018)'

Figure = Callable[[Panels], str]
Curve = tuple[str, str]  # A panel and a series.


@dataclass(frozen=True)
class Claim:
    what: str
    published: str
    measured: Figure


@dataclass(frozen=True)
class Experiment:
    title: str
    paper: str
    x_label: str
    unit: str
    claims: list[Claim]
    log_x: bool = True
    # Of the panels that differ.
    units: dict[str, str] = field(default_factory=dict)


def ratios(panels: Panels, over: Curve, under: Curve) -> dict[str, float]:
    divisors = medians(panels, *under)
    return {x: value / divisors[x] for x, value in medians(panels, *over).items()}


def spread(values: list[float]) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{number(middle)} ({number(low)} to {number(high)})"


def ratio(over: Curve, under: Curve, x: int | str | None = None) -> Figure:
    """Returns the ratio at `x`, or else its median and range over every x."""

    def figure(panels: Panels) -> str:
        found = ratios(panels, over, under)
        return spread(list(found.values())) if x is None else number(found[str(x)])

    return figure


def within(panel: str, over: str, under: str, x: int | str | None = None) -> Figure:
    return ratio((panel, over), (panel, under), x)


def along(curve: Curve, over: str, under: str, panels: Panels) -> str:
    values = medians(panels, *curve)
    return number(values[over] / values[under])


def worst_micros(panel: str, series: list[str], panels: Panels) -> str:
    return number(max(max(medians(panels, panel, s).values()) for s in series) / 1e3) + " µs"


def break_even(panels: Panels) -> str:
    gains = ratios(panels, ("Flush", "Copy-on-write"), ("Flush", "Micro-log"))
    return f"{max((int(x) for x, gain in gains.items() if gain > 1), default=0)} lines"


def gains(panel: str, series: str, panels: Panels) -> dict[str, float]:
    plain = statistics.median(medians(panels, panel, "Plain").values())
    return {x: plain / value for x, value in medians(panels, panel, series).items()}


def best_gain(panel: str, series: str = "Interleaved") -> Figure:
    return lambda panels: number(max(gains(panel, series, panels).values()))


def flat_from(panel: str) -> Figure:
    def figure(panels: Panels) -> str:
        found = gains(panel, "Interleaved", panels)
        return next(x for x, gain in found.items() if gain >= 0.9 * max(found.values()))

    return figure


def _probe() -> Experiment:
    claims = [
        Claim(
            "CLWB to the next line over the same line",
            "large",
            partial(along, ("Barrier", "clwb"), "same", "sequential"),
        ),
        Claim(
            "A scan alone over one beside a log writer",
            "2.6",
            within("Interference", "Alone", "Beside the other", "scan"),
        ),
    ]
    units = {"Bandwidth": "MB/s", "Interference": "speed, %"}
    return Experiment("The medium", VAN_RENEN, "Bytes", "ns", claims, units=units)


def _logs() -> Experiment:
    padded = partial(within, "Padded")
    claims = [
        Claim("PopLog over Classic, padded", "about 2", padded("Classic", "PopLog")),
        Claim("PopLog over dancing Header, padded", "about 2", padded("Header, dancing", "PopLog")),
        Claim("PopLog over RAWL, padded", "just over 1", padded("RAWL", "PopLog")),
        Claim("Classic over Header, padded", "over 1", padded("Header", "Classic")),
        Claim("Classic over dancing Header, padded", "1", padded("Header, dancing", "Classic")),
        *(
            Claim(f"{log}, padded over not", "about 8", ratio(("Not padded", log), ("Padded", log)))
            for log in ("PopLog", "Classic")
        ),
    ]
    return Experiment("Logs", VAN_RENEN, "Payload, bytes", "ns", claims, log_x=False)


def _pages() -> Experiment:
    over_copy = partial(within, "Flush", "Copy-on-write", "Micro-log")
    claims = [
        Claim("The micro-log beats copy-on-write up to", "28 lines", break_even),
        Claim("Micro-log over copy-on-write, one dirty line", "over 1", over_copy(1)),
    ]
    return Experiment("Pages", VAN_RENEN, "Dirty lines of 256", "ns", claims)


def _in_place() -> Experiment:
    claims = [
        Claim(
            f"FAM over {other.lower()}, 16 B, {pattern.lower()}",
            published,
            within(f"{pattern} updates", other, "FAM", 16),
        )
        for pattern, published in (("Sequential", "2"), ("Random", "1.6"))
        for other in ("Copy-on-write", "Log-based")
    ]
    return Experiment("In-place updates", VAN_RENEN, "Bytes", "ns", claims)


def _interleaving() -> Experiment:
    inserts, lookups, appends = "Leaf inserts", "Leaf lookups", "Log appends"
    claims = [
        Claim("Leaf inserts, at the best group size", "6.2", best_gain(inserts)),
        Claim(
            "The same, with only reads interleaved", "1", best_gain(inserts, "Reads interleaved")
        ),
        Claim("Leaf lookups", "5; on DRAM 2.6", best_gain(lookups)),
        Claim("firmlog's log appends of 96 B", "", best_gain(appends)),
        Claim("Group size for 90% of that gain, inserts", "about 20", flat_from(inserts)),
        Claim("The same, lookups", "about 20", flat_from(lookups)),
        Claim("The same, appends", "", flat_from(appends)),
    ]
    return Experiment("Interleaving", VAN_RENEN, "Coroutines", "ns", claims, log_x=False)


def _files() -> Experiment:
    mean = partial(within, "Mean")
    claims = [
        *(
            Claim(f"Fallocated over growing, {size} B", text, mean("Growing", "Fallocated", size))
            for size, text in ((64, "9.5"), (1024, "3"), (4096, "1.2"))
        ),
        Claim("Pre-written over growing", "over 6.5", mean("Growing", "Pre-written")),
        Claim("firmlog's journal over pre-written", "", mean("Pre-written", "firmlog's journal")),
    ]
    return Experiment("Files, on the disk", INTEL, "Bytes", "ns", claims)


def _pmdk() -> Experiment:
    mean, tail = "Mean, pre-faulted", "p99.99, pre-faulted"
    ours, others = "firmlog's journal", ["libpmemlog", "libpmemobj"]
    lean = [*others, "libpmem"]
    claims = [
        Claim("libpmem over libpmemblk", "blk is slowest", within(mean, "libpmemblk", "libpmem")),
        *(Claim(f"libpmem over {o}", "over 1", within(mean, o, "libpmem")) for o in others),
        *(
            Claim(f"{ours} over libpmem, {size} B", "", within(mean, "libpmem", ours, size))
            for size in (64, 512, 4096)
        ),
        *(
            Claim(f"Worst {name} but libpmemblk's", text, partial(worst_micros, panel, lean))
            for name, panel, text in (("mean", mean, "under 2 µs"), ("p99.99", tail, "under 7 µs"))
        ),
        *(
            Claim(
                f"libpmem, pre-faulted over not: {name.lower()}",
                text,
                ratio((f"{name}, not pre-faulted", "libpmem"), (f"{name}, pre-faulted", "libpmem")),
            )
            for name, text in (("Mean", ""), ("p99.99", "over 1"))
        ),
    ]
    return Experiment("PMDK's libraries", INTEL, "Bytes", "ns", claims)


def _commits() -> Experiment:
    claims = [
        Claim(
            f"`pmem_drain` over `fdatasync`: {panel[0].lower()}{panel[1:]}",
            "1.95, PostgreSQL",
            within(panel, "pmem_drain", "fdatasync", 32),
        )
        for panel in ("The log alone", "firmlogd, ring", "firmlogd, gRPC")
    ]
    return Experiment("32 committers", ICHIYANAGI, "", "commits/s", claims)


EXPERIMENTS = {
    "probe": _probe(),
    "logs": _logs(),
    "pages": _pages(),
    "in-place": _in_place(),
    "interleaving": _interleaving(),
    "files": _files(),
    "pmdk": _pmdk(),
    "commits": _commits(),
}
