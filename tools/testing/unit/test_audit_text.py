# SPDX-License-Identifier: GPL-2.0
"""schedaudit prints any cgroup name as plain text, and as valid JSON."""

import json
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugsched.base import host
from tools.testing.vm.programs import SCHEDAUDIT

MAIN = """#include "schedaudit.h"
int main(int argc, char **argv) { print_text(stdout, argv[1], true); }"""


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    program = tmp_path_factory.mktemp("text") / "print"
    host.run("gcc", f"-I{SCHEDAUDIT}", "-o", program, SCHEDAUDIT / "text.c", "-xc", "-", stdin=MAIN)
    return lambda name: json.loads(subprocess.check_output([program, name]).decode())


pieces = st.one_of(st.binary(max_size=4), st.text(max_size=2).map(str.encode))


@given(name=st.lists(pieces).map(lambda parts: b"".join(parts).replace(b"\0", b"")))
def test_only_what_is_not_printable_is_escaped(printed, name):
    def escape(match):
        return "".join(f"\\x{byte:02x}" for byte in match.group().encode(errors="surrogateescape"))

    text = name.decode(errors="surrogateescape")
    assert printed(name) == re.sub("[\x01-\x1f\x7f-\x9f\udc80-\udcff]", escape, text)
