"""A filesystem that is small enough to fill."""

import contextlib
import ctypes
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

_CLONE_NEWNS = 0x20000


@contextlib.contextmanager
def small_volume(options: str) -> Iterator[Path]:
    """A tmpfs, in a mount namespace that ends with this process."""
    if ctypes.CDLL(None).unshare(_CLONE_NEWNS) != 0:
        pytest.skip("mounting a filesystem needs root, with CAP_SYS_ADMIN")
    subprocess.check_call(["mount", "--make-rprivate", "/"])
    with tempfile.TemporaryDirectory(prefix="firmlog-") as path:
        subprocess.check_call(["mount", "-t", "tmpfs", "-o", options, "none", path])
        try:
            yield Path(path)
        finally:
            subprocess.check_call(["umount", "--lazy", path])
