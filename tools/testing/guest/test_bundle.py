# SPDX-License-Identifier: GPL-2.0
"""A bundle gives the same module on a machine that has nothing else."""

import pytest

from tools.testing import edits, kernels
from tools.testing.kernels import plugsched

pytestmark = pytest.mark.slow

TOOLS = ("apt-cache", "apt-get", "dpkg-query", "as", "cc", "g++", "gcc", "gcc-12", "ld", "objcopy")


@pytest.mark.parametrize("kernel", ["stock", "debian13", "default"])
def test_the_same_bytes_from_an_empty_cache(workspace, kernel, tmp_path, monkeypatch):
    # This edit has a header, a file outside the scheduler and a Kconfig option.
    expected = workspace(kernel).build("published", edits.published).read_bytes()
    plugsched("bundle", workspace(kernel).path, "-o", tmp_path / "a.bundle")

    (tmp_path / "bin").mkdir()
    for name in (*TOOLS, *(f"x86_64-linux-gnu-{tool}" for tool in TOOLS)):
        (tmp_path / "bin" / name).symlink_to("/bin/false")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setenv("SCHEDKIT_CACHE", str(tmp_path / "cache"))
    plugsched("init", tmp_path / "work", "--bundle", tmp_path / "a.bundle")
    built = kernels.Workspace(tmp_path / "work").build("published", edits.published)
    assert built.read_bytes() == expected
    assert "bundle" in plugsched("cache").splitlines()[1].rpartition(":")[2]
