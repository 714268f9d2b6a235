"""Lists of names that may grow, but never shrink. FIRMLOG_ADD_NAMES=1 adds those that are new."""

import os
import subprocess
from pathlib import Path


def output(*command, cwd=None):
    return subprocess.check_output(command, text=True, cwd=cwd)


def check_against(file_name, names):
    path = Path(__file__).parent / file_name
    found, pinned = {*names}, {*path.read_text().splitlines()}
    lost = pinned - found
    assert not lost, "\n".join(["these were promised:", *sorted(lost)])
    if os.environ.get("FIRMLOG_ADD_NAMES"):
        path.write_text("".join(f"{name}\n" for name in sorted(found)))
    else:
        new = found - pinned
        assert not new, "\n".join(["to promise these, set FIRMLOG_ADD_NAMES=1:", *sorted(new)])
