# SPDX-License-Identifier: GPL-2.0
"""A boot parameter may change, since the runtime checks that the kernel was not given it."""

import shutil

import pytest

from plugsched.base.errors import Error
from tools.testing import toy as toys
from tools.testing.edits import Source

REAL = ("fair.c", "quota = percent", "quota = 2 * percent")
HANDLER = "static int __init parse(char *text) { quota = *text; return 1; }"
PARAMETER = f'{HANDLER}\n__setup("quota=", parse);'


@pytest.fixture(scope="module")
def with_parameter(tmp_path_factory):
    root = tmp_path_factory.mktemp("parameter")
    tree = shutil.copytree(toys.LINUX, root / "linux")
    Source(tree / "kernel/sched").append("fair.c", PARAMETER)
    return toys.Toy.create(root / "work", toys.link(tree))


def guarded(module):
    return sorted({(p.name, p.handler) for p in module.plan.boot_parameters})


def test_a_new_one_is_guarded_unless_it_is_left_out(build):
    module = build("fair.c", "", PARAMETER, *REAL)
    assert (module.changed, guarded(module)) == ({"set_quota"}, [("quota=", "parse")])
    assert "the boot parameter quota=; a kernel" in module.plan.effect.unapplied[-1]
    assert guarded(build("fair.c", "", PARAMETER, *REAL, without=["parse"])) == []


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        ("*text;", "*text + 1;", ["quota="]),
        ('"quota="', '"share="', ["quota=", "share="]),
        (PARAMETER, "", ["quota="]),
        (HANDLER, f"/* Moved. */\n{HANDLER}", []),
    ],
)
def test_so_is_one_that_changes_or_goes(with_parameter, old, new, names):
    module = with_parameter.build(lambda s: (s.replace("fair.c", old, new), s.replace(*REAL)))
    assert (module.changed, [name for name, _ in guarded(module)]) == ({"set_quota"}, names)


def test_a_guarded_handler_has_not_used_an_old_value(with_parameter):
    default = ("fair.c", "static int quota;", "static int quota = 5;")
    with pytest.raises(Error, match=r"boot has used the old one in parse\(\)"):
        with_parameter.build(lambda source: source.replace(*default))
    renamed = ("fair.c", '"quota="', '"share="')
    assert with_parameter.build(lambda s: (s.replace(*default), s.replace(*renamed))).plan.cells


def test_alone_it_has_no_effect(with_parameter):
    with pytest.raises(Error, match=r"only boot calls parse\(\)"):
        with_parameter.build(lambda source: source.replace("fair.c", "*text;", "*text + 1;"))


def test_an_entry_of_another_form_is_refused(refused):
    entry = f'{HANDLER}\nstatic void *__setup_parse __used __section(".init.setup") = parse;'
    refused("__setup_parse is new in .init.setup.*--without", "fair.c", "", entry, *REAL)
