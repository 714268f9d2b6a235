"""An audit log: who did what, kept for 400 days and protected from deletion.

    python audit_log.py record alice "deleted invoice 17"
    python audit_log.py show --actor alice --since 2026-01-01T00:00+00:00 --follow

The daemon is at $FIRMLOG_SERVER, else 127.0.0.1:7420.
"""

import argparse
import json
import os
import sys
from datetime import datetime

import firmlog

SETTINGS = firmlog.LogSettings(index_keys=True, max_age_seconds=400 * 86400, is_protected=True)


def record(log: firmlog.Log, actor: str, action: str) -> None:
    log.create(SETTINGS, exist_ok=True)
    # The actor is the key, so that one actor's history needs no scan.
    stored = log.append(action, key=actor, headers={"uid": str(os.getuid())})
    print(stored.lsn)


def show(log: firmlog.Log, actor: str, since: datetime | None, follow: bool) -> None:
    for entry in log.read(since=since, key=actor, follow=follow):
        line = {
            "lsn": entry.lsn,
            "time": entry.time.isoformat(),
            "actor": entry.key.decode(errors="backslashreplace"),
            "action": entry.body.decode(errors="backslashreplace"),
        }
        print(json.dumps(line, ensure_ascii=False), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Keeps an audit log in firmlog.")
    commands = parser.add_subparsers(dest="command", required=True)
    recording = commands.add_parser("record", help="store an action, and print its LSN")
    recording.add_argument("actor")
    recording.add_argument("action")
    showing = commands.add_parser("show", help="print actions as lines of JSON")
    showing.add_argument("--actor", default="")
    showing.add_argument("--since", type=datetime.fromisoformat, help="a time with its zone")
    showing.add_argument("--follow", action="store_true")
    arguments = parser.parse_args()

    try:
        with firmlog.connect() as client:
            log = client.log("audit")
            if arguments.command == "record":
                record(log, arguments.actor, arguments.action)
            else:
                show(log, arguments.actor, arguments.since, arguments.follow)
    except firmlog.FirmlogError as error:
        sys.exit(f"audit_log: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
