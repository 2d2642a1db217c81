# SPDX-License-Identifier: GPL-2.0
"""The runtime's files use each other only in the order of their sections in runtime.h."""

import re
from collections import Counter
from pathlib import Path

import pytest

RUNTIME = Path(__file__).parents[3] / "plugsched/runtime"

NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)
# In kernel style, whatever begins in the first column is at file scope.
FUNCTION = re.compile(r"^(?!static\b)\w[^\n(=;]*?\b(\w+)\([^;{}]*\)\s*\{", re.MULTILINE)
VARIABLE = re.compile(r"^(?!static\b|extern\b)\w[^\n(=;{]*?\b(\w+)(?:\[.*\])? *[=;]", re.MULTILINE)
# A tag may share its name with a function.
TAG = re.compile(r"\b(struct|union|enum) \w+")


@pytest.fixture
def sources():
    return {path.name: path.read_text() for path in RUNTIME.glob("*.c")}


@pytest.fixture
def order():
    return re.findall(r"^/\* (\w+\.c) \*/$", (RUNTIME / "runtime.h").read_text(), re.MULTILINE)


def code(source):
    return TAG.sub(r"\1", NOT_CODE.sub(" ", source))


def defined(source):
    return {*FUNCTION.findall(code(source)), *VARIABLE.findall(code(source))}


def upward_uses(sources, order):
    """Taking a function's address counts as a use, and so does naming a variable."""
    return [
        f"{lower} uses {name} of {higher}"
        for index, lower in enumerate(order)
        for higher in order[index + 1 :]
        for name in sorted(defined(sources[higher]) & set(re.findall(r"\w+", code(sources[lower]))))
    ]


def test_every_file_has_one_section(sources, order):
    assert sorted(order) == sorted(sources)


def test_each_section_declares_what_its_file_defines(sources, order):
    """This also shows that the patterns above find the definitions."""
    _, *sections = re.split(r"(?m)^/\* \w+\.c \*/$", (RUNTIME / "runtime.h").read_text())
    public = set(re.findall(r"\w+", code((RUNTIME / "plugsched.h").read_text())))
    for name, section in zip(order, sections, strict=True):
        declared = set(re.findall(r"(?m)^\w[^\n(]*?\b(\w+)\(", code(section)))
        assert declared == set(FUNCTION.findall(code(sources[name]))) - public, name


def test_no_file_uses_a_later_one(sources, order):
    assert upward_uses(sources, order) == []


@pytest.mark.parametrize(
    ("use", "found"),
    [
        ("plugsched_trial_exit();", ["pause.c uses plugsched_trial_exit of trial.c"]),
        ("hook = plugsched_switch_count;", ["pause.c uses plugsched_switch_count of trial.c"]),
        ("hook = plugsched_set_enabled;", ["pause.c uses plugsched_set_enabled of trial.c"]),
        ('/* plugsched_trial_exit() */ pr_info("plugsched_trial_exit()");', []),
        ("plugsched_running();", []),
    ],
)
def test_an_upward_use_is_found(sources, order, use, found):
    sources["trial.c"] += "\nunsigned int plugsched_switch_count;\n"
    sources["pause.c"] += f"\nstatic void added(void)\n{{\n\t{use}\n}}\n"
    assert upward_uses(sources, order) == found


def statics(source):
    """The variables at file scope that only this file can name."""
    lines = re.findall(r"(?m)^(?:static (?!inline)|\} )([^\n(=;{]*)[=;]", code(source))
    return {name for line in lines for name in re.findall(r"(\w+)(?:\[\w*\])? *(?:,|$)", line)}


def test_no_two_files_have_a_variable_of_one_name(sources):
    """They are compiled as one unit, in which C would silently make the two one."""
    assert statics("static int a, *b[2];\nstatic struct {\n} c;") == {"a", "b", "c"}
    names = Counter(name for source in sources.values() for name in statics(source))
    assert [name for name, count in names.items() if count > 1] == []
