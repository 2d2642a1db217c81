# SPDX-License-Identifier: GPL-2.0
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugsched.base.errors import Error
from scripts.patches import Patch, parse

line = st.text(st.characters(codec="utf-8", exclude_characters="\n"))
paths = st.from_regex(r"[a-z]+(/[a-z_]+)*\.[ch]", fullmatch=True)
diffs = st.lists(st.tuples(paths, line), max_size=3).map(
    lambda files: "".join(f"diff --git a/{p} b/{p}\n--- a/{p}\n+{text}\n" for p, text in files)
)
patches = st.builds(
    Patch,
    line.filter(bool),
    st.lists(line.filter(lambda text: text != "---")).map("\n".join),
    st.lists(paths, max_size=3).map(tuple),
    diffs,
)


@given(patches)
def test_a_patch_reads_back_as_it_was_written(patch):
    assert parse(patch.text(), "test") == patch


@given(patches, st.data())
def test_a_damaged_patch_is_refused_or_read_exactly(patch, data):
    text = patch.text()
    at = data.draw(st.integers(0, len(text) - 1))
    damaged = text[:at] + text[at + 1 :]
    with suppress(Error):
        assert parse(damaged, "test").text() == damaged


@pytest.mark.parametrize("path", ["/etc/passwd", "kernel/../../x"])
def test_paths_stay_inside_linux(path):
    with pytest.raises(Error, match="outside Linux"):
        parse(Patch("subject", "body", (path,), "").text(), "test")
