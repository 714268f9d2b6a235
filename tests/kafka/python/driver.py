"""Drives the client that its argument names, as tests/kafka/clients.py describes."""

import importlib
import json
import sys


def main() -> None:
    make = importlib.import_module(sys.argv[1]).Driver
    driver = make()
    for line in sys.stdin:
        fields = json.loads(line)
        op = fields.pop("op")
        try:
            answer = {"ok": getattr(driver, op)(**fields) or {}}
        except Exception as failure:
            answer = {"error": {"message": repr(failure)}}
        print(json.dumps(answer, default=bytes.decode), flush=True)
        if op == "close":
            driver = make()


if __name__ == "__main__":
    main()
