# SPDX-License-Identifier: GPL-2.0
"""A compressed module loads on a kernel that cannot unpack it, and its signature holds."""

from pathlib import Path

import click
import elftools
import pytest

import plugsched
from plugsched.base import host
from tools.testing.measure import Module


@pytest.mark.slow
def test_a_compressed_module_loads_under_lockdown(boot, module, tmp_path):
    (share := tmp_path / "share").mkdir()
    host.run("cp", "-r", *(Path(p.__file__).parent for p in (click, elftools, plugsched)), share)
    host.run("zstd", module("lockdep", "signed"), "-o", share / "signed.ko.zst")
    with boot("lockdep", host_usr=True, share=share, cmdline="lockdown=integrity") as guest:
        guest.must_fail("ls /sys/module/compression", "No such file")
        python = "LD_LIBRARY_PATH=$(echo /usr/lib/*-gnu) PYTHONPATH=/share /usr/bin/python3"
        said = guest.run(f"mkdir /run; {python} -m plugsched load /share/signed.ko.zst")
        assert "Switched to signed" in said
        assert Module(guest, "signed").read("enabled") == "1"
