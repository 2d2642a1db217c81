# SPDX-License-Identifier: GPL-2.0
import re

import pytest

from plugsched.base.errors import Error
from tools.testing import toy as toys


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return toys.Toy.create(tmp_path_factory.mktemp("toy") / "work", toys.built())


@pytest.fixture
def build(toy):
    """build(FILE, OLD, NEW, ...) replaces each OLD. If OLD is "", it appends NEW.

    A FILE with a slash is named from the top of Linux.
    """

    def built(*edits, **choices):
        def edit(source):
            for file, old, new in zip(edits[::3], edits[1::3], edits[2::3], strict=True):
                file = source.elsewhere(file) if "/" in file else file
                source.replace(file, old, new) if old else source.append(file, new)

        return toy.build(edit, **choices)

    return built


@pytest.fixture
def refused(build):
    """refused(PATTERN, FILE, OLD, NEW, ...) expects a refusal with that text."""

    def check(pattern, *edits, **choices):
        with pytest.raises(Error) as caught:
            build(*edits, **choices)
        assert "does not compile." not in str(caught.value)
        assert re.search(pattern, str(caught.value)), caught.value
        return str(caught.value)

    return check
