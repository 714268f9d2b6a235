"""franz-go's own tests of pkg/kgo, unchanged, against a daemon."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

from brokers import BUILT, Broker

EXCLUDED = {
    "TestTxnEtl": "it needs transactions",
    "TestIssueFetchLargerThanBrokerMaxReadBytes": "its record of 5 MiB is over the limit of 1 MiB",
    "TestConsumeMaxDecompressBatchBytes": "its batch is over 3 MiB, and must come back compressed",
    "TestPooling": "it needs a fetch to be compressed, which none is",
    "TestConsumeRegex": "it looks for the topic __consumer_offsets, and commits are cursors here",
}

# These see for themselves that they cannot run. Any other that does so fails this test.
SKIPPED = {
    "the group protocol of KIP-848": r".*848.*",
    "share groups": r"TestShareGroup\w*|TestConsumeRegexShareSkipsInternal",
    "SASL mechanisms other than PLAIN": r"TestSCRAM\w*|TestOAuth\w*",
    "a broker that advertises no Produce below version 3": "TestIssueProduceBrokerTooOld.*",
}

# Chains of groups, whose members join and leave while records flow.
REBALANCING = {f"TestGroupETL/{name}" for name in ("range", "cooperative-sticky")}
REBALANCING.add("TestGroupETL/cooperative-sticky/static")
# Most test only the client. About two dozen call the daemon.
LEAST_PASSED = 153


def run_suite(broker: Broker, output: Path) -> int:
    command = [str(BUILT / "kgo.test"), "-test.v", "-test.timeout=25m"]
    command.append(f"-test.skip=^({'|'.join(EXCLUDED)})$")
    environment = os.environ | {"KGO_SEEDS": broker.kafka, "KGO_TEST_RF": "1"}
    with output.open("w") as file, output.with_suffix(".clients").open("w") as clients:
        # One test reads the package's source.
        source = BUILT / "kgo"
        return subprocess.call(command, cwd=source, env=environment, stdout=file, stderr=clients)


def test_all_but_the_listed_exclusions_pass(tmp_path: Path) -> None:
    output = tmp_path / "suite"
    with Broker("--kafka-auto-create=4", "--journal-size=256MiB") as broker:
        status = run_suite(broker, output)
        found = re.findall(r"--- (PASS|FAIL|SKIP): (\S+)", output.read_text())
        outcomes = {name: outcome for outcome, name in found}
        failed = [name for name, outcome in outcomes.items() if outcome == "FAIL"]
        assert (status, failed) == (0, []), f"see {output} and {output}.clients"
        assert broker.exit_code is None

    may_skip = re.compile("|".join(SKIPPED.values()))
    skipped = [name for name, outcome in outcomes.items() if outcome == "SKIP"]
    assert [name for name in skipped if not may_skip.fullmatch(name)] == []
    assert {outcomes.get(name) for name in REBALANCING} == {"PASS"}
    counts = Counter(outcome for name, outcome in outcomes.items() if "/" not in name)
    assert counts["PASS"] >= LEAST_PASSED
    print(f"{counts['PASS']} tests passed, {counts['SKIP']} skipped, {len(EXCLUDED)} excluded")
