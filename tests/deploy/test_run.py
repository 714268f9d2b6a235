"""scripts/run, where it cannot build."""

import shutil
from pathlib import Path

import pytest

from harness import ROOT, run


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ((), "there is no cmake"),
        (("cmake", "ninja", "pkg-config", "c++", "cc", "as", "ld", "uname"), "libisal"),
    ],
)
def test_it_says_what_is_missing_and_points_to_the_tarball(
    directory: Path, tools: tuple[str, ...], words: str
) -> None:
    (directory / "bin").mkdir()
    for tool in "bash", "dirname", *tools:
        (directory / "bin" / tool).symlink_to(str(shutil.which(tool)))
    checkout = directory / "checkout"
    shutil.copytree(ROOT / "scripts", checkout / "scripts")
    for each in ROOT.iterdir():
        if each.name not in ("build", "scripts"):
            (checkout / each.name).symlink_to(each)
    bare = f"PATH={directory}/bin", f"PKG_CONFIG_LIBDIR={directory}"
    done = run("env", *bare, checkout / "scripts/run")
    assert done.returncode == 1
    packages, _, rest = done.stderr.partition("\n")
    assert "Debian would need" in packages
    assert words in rest
    assert "The tarball runs on any Linux" in done.stderr
