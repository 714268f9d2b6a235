"""The commands, flags, metrics and symbols that programs and scripts depend on."""

import re

from group import running_group
from harness import BUILD, LIBRARY, eventually
from pinned import check_against, output


def commands_and_flags(program, *words):
    text = output(BUILD / "bin" / program, *words, "--help")
    if words:
        text = text.partition("Global options:")[0] + "".join(text.partition("\nCommands:")[1:])
    name = " ".join([program, *words])
    yield name
    for flags in re.findall(r"^  (-[-\w]+(?:, ?-[-\w]+)*)", text, re.MULTILINE):
        yield from (f"{name} {flag}" for flag in re.split(", ?", flags))
    commands = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for command in re.findall(r"^  ([a-z][-a-z]*)", commands, re.MULTILINE):
        yield from commands_and_flags(program, *words, command)


def symbols():
    for line in output("nm", "--dynamic", "--defined-only", LIBRARY).splitlines():
        yield f"symbol {line.split()[-1]}"


def metrics():
    with running_group("--kafka-listen=127.0.0.1:0") as group:
        group.settle()
        group.leader.cli("create", "log", "--max-size=1GiB", "--when-full=refuse")
        group.leader.cli("append", "log", "record")
        group.leader.cli("cursor", "set", "log", "cursor")
        eventually(lambda: b'cursor="cursor"' in group.leader.cli("metrics"))
        text = group.leader.cli("metrics").decode()
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", text, re.MULTILINE):
        sample = re.search(rf"^{name}(?:_count)?(\{{.*\}})? ", text, re.MULTILINE)
        labels = re.findall(r'(\w+)="', sample[1] or "") if sample else []
        yield " ".join(["metric", name, kind, *sorted(labels)])


def test_no_name_is_lost_and_each_new_one_is_pinned():
    programs = "firmlogd", "firmlog", "firmlog-postgres"
    commands = [name for program in programs for name in commands_and_flags(program)]
    check_against("names.txt", [*commands, *symbols(), *metrics()])
