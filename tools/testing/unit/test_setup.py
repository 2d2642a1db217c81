# SPDX-License-Identifier: GPL-2.0
import re
import shutil

from plugsched.base import host
from scripts.linux import ROOT


def test_another_distribution_is_told_what_is_missing(tmp_path):
    (tmp_path / "os-release").write_text("ID=other\n")
    for tool in ("awk", "dirname", "git", "sort"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    env = {"OS_RELEASE": str(tmp_path / "os-release"), "PATH": str(tmp_path), "LINUX": ""}
    done = host.attempt(ROOT / "scripts/deps.sh", tmp_path / "cache", env=env)
    missing = done.stderr.splitlines()
    assert done.returncode == 1
    assert {"  bison", "  qemu-system-x86_64, version 8.1 or later"} <= set(missing)
    assert "  git" not in missing
    assert not (tmp_path / "cache").exists()

    env["NO_GUESTS"] = "1"
    fewer = host.attempt(ROOT / "scripts/deps.sh", tmp_path / "cache", env=env).stderr
    assert "  spin" in missing
    assert "bison" in fewer and "spin" not in fewer and "qemu" not in fewer


def test_help_names_every_target():
    (targets,) = re.findall(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    listed = re.findall(r"^  ([a-z-]+) ", host.run("make", "-s", "help", cwd=ROOT), re.MULTILINE)
    assert sorted(listed) == sorted(targets.split())


def test_every_source_file_has_a_licence():
    patterns = ("*.py", "*.c", "*.cc", "*.h", "*.S", "*.sh", "*.rst", "*.toml", "*.config")
    directories = ("Documentation", "kernel", "plugsched", "scripts", "tools")
    files = [f for d in directories for pattern in patterns for f in (ROOT / d).rglob(pattern)]
    assert files
    assert [f for f in files if "SPDX-License-Identifier: GPL-2.0" not in f.read_text()[:200]] == []
