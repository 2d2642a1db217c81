# SPDX-License-Identifier: GPL-2.0
"""A value given to --config stays text, and --without takes back one function alone."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugsched.base.errors import Error
from plugsched.edit import kconfig, omit


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126)))
def test_a_string_reaches_the_compiler_whole_and_never_reaches_make(text):
    options = dict([kconfig.setting(f"CONFIG_WORD=<{text}>")])
    assert (
        ast.literal_eval(kconfig.header(options).removeprefix("#define CONFIG_WORD "))
        == f"<{text}>"
    )
    assert kconfig.make_variables(options) == []


def test_numbers_and_switches_reach_both():
    options = dict(map(kconfig.setting, ("A=y", "CONFIG_B=-12")))
    assert kconfig.header(options) == "#define CONFIG_A 1\n#define CONFIG_B -12\n"
    assert kconfig.make_variables(options) == ["CONFIG_A=y", "CONFIG_B=-12"]


@pytest.mark.parametrize("text", ["A", "=y", "A B=y", "A=y\nCONFIG_B=y"])
def test_anything_else_is_no_setting(text):
    with pytest.raises(Error, match="OPTION=VALUE"):
        kconfig.setting(text)


def test_only_the_changes_within_a_function_are_taken_back(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text("top\nf()\n{\none\ntwo\n}\nend\n")
    new.write_text("top\nbefore\nf()\n{\nfirst\none\n2\n}\nafter\nend\n")
    omit.revert(old, new, 2, 6)
    assert new.read_text() == "top\nbefore\nf()\n{\none\ntwo\n}\nafter\nend\n"

    new.write_text("other\ng()\n{\none\ntwo\n}\nend\n")
    with pytest.raises(Error, match="reaches beyond the function"):
        omit.revert(old, new, 2, 6)
