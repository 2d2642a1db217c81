# SPDX-License-Identifier: GPL-2.0
"""Every path on the command line tells a dangling link from a missing file."""

import click
import pytest

from plugsched.base.errors import Error
from plugsched.commands.main import whole
from tools.testing.kernels import try_plugsched

PATHS = [
    pytest.param(kind, id=f"{name}-{parameter.name}")
    for name, command in whole().commands.items()
    for parameter in command.params
    for kind in getattr(parameter.type, "types", [parameter.type])
    if isinstance(kind, click.Path)
]


@pytest.mark.parametrize("kind", PATHS)
def test_a_dangling_link_is_named(tmp_path, kind):
    (tmp_path / "link").symlink_to("moved")
    complaint = "link is a dangling symbolic link: its target moved does not exist"
    with pytest.raises(click.BadParameter if kind.exists else Error, match=complaint):
        kind(str(tmp_path / "link/below"))
    if kind.is_replaced:
        assert kind(str(tmp_path / "link")) == tmp_path / "link"
    else:
        with pytest.raises((click.BadParameter, Error), match=complaint):
            kind(str(tmp_path / "link"))


@pytest.mark.parametrize(("verb", "status"), [("info", 2), ("boundary", 1)])
def test_a_loop_of_links_is_named(tmp_path, verb, status):
    (tmp_path / "link").symlink_to("link")
    done = try_plugsched(verb, tmp_path / "link")
    assert done.returncode == status and "its target link leads into a loop" in done.stderr
