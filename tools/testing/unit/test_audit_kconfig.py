# SPDX-License-Identifier: GPL-2.0
"""schedaudit names the options that a kernel lacks."""

import re

import pytest

from plugsched.base import host
from tools.testing.vm.programs import SCHEDAUDIT

# The arguments are the types that the kernel defines. It declares the others, as Linux does.
MAIN = """#include <bpf/btf.h>
#include "schedaudit.h"
int main(int argc, char **argv)
{
    struct btf *btf = btf__new_empty();

    btf__add_fwd(btf, "task_group", BTF_FWD_STRUCT);
    while (*++argv)
        **argv == 'b' ? btf__add_typedef(btf, *argv, 0) : btf__add_struct(btf, *argv, 0);
    return kconfig_report(btf, stdin);
}"""
TYPES = {
    "SMP": "sched_domain",
    "CGROUP_SCHED": "task_group",
    "BPF_EVENTS": "btf_trace_sched_switch",
}
TEXT = "ffffffff81000000 T _text\nffffffffc0000000 t runqueues_show\t[other]\n"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("kconfig") / "report"
    sources = (SCHEDAUDIT / "kconfig.c", "-xc", "-")
    host.run("gcc", f"-I{SCHEDAUDIT}", "-o", path, *sources, "-lbpf", stdin=MAIN)
    return path


@pytest.mark.parametrize("off", [[], *([name] for name in TYPES), [*TYPES, "KALLSYMS_ALL"]])
def test_each_missing_option_is_named(program, off):
    kallsyms = TEXT + ("" if "KALLSYMS_ALL" in off else "0000000000000000 A runqueues\n")
    done = host.attempt(program, *(TYPES[o] for o in TYPES if o not in off), stdin=kallsyms)
    assert (done.returncode, re.findall(r"lacks CONFIG_(\w+)", done.stderr)) == (len(off), off)
