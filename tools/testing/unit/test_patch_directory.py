# SPDX-License-Identifier: GPL-2.0
import pytest

from plugsched import build, host
from plugsched.errors import Error

PATCH = "--- a/kernel/sched/fair.c\n+++ b/kernel/sched/fair.c\n@@ -1 +1 @@\n-{}\n+{}\n"


@pytest.fixture
def stage(tmp_path):
    (tmp_path / "stage/kernel/sched").mkdir(parents=True)
    (tmp_path / "stage/kernel/sched/fair.c").write_text("old\n")
    host.git(tmp_path / "stage", "init", "-q")
    return tmp_path / "stage"


def apply(stage, files):
    directory = stage.with_name("my edit")
    directory.mkdir()
    for name, text in files.items():
        (directory / name).write_text(text)
    build._apply_directory(directory, stage)
    return {path.name: path.read_text() for path in (stage / "kernel/sched").iterdir()}


def test_sources_are_added_and_patches_apply_in_order(stage):
    files = {"2.patch": PATCH.format("mid", "new"), "1.patch": PATCH.format("old", "mid")}
    result = apply(stage, files | {"mine.c": "mine\n", "README": "left out\n"})
    assert result == {"fair.c": "new\n", "mine.c": "mine\n"}


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"mine.c": ""}, r"has no \*.patch file"),
        ({"1.patch": PATCH.format("old", "new"), "fair.c": ""}, "adds fair.c, which"),
    ],
)
def test_a_directory_that_cannot_be_meant_is_refused(stage, files, complaint):
    with pytest.raises(Error, match=complaint):
        apply(stage, files)
