# SPDX-License-Identifier: GPL-2.0
import pytest

from plugsched.base import elf, host
from plugsched.objects import kasan

SOURCE = """
void use(const void *);
void f(void) { use("one"); use("a longer one"); use("nul\\0within"); }
"""
KASAN = ("-fsanitize=kernel-address", "--param=asan-globals=1")


@pytest.mark.parametrize(("flags", "texts"), [(KASAN, {b"one\0", b"a longer one\0"}), ((), set())])
def test_guarded_strings(tmp_path, flags, texts):
    options = ("-O2", "-fno-pie", "-ffunction-sections", "-fdata-sections", *flags)
    host.run("gcc", *options, "-xc", "-c", "-", "-o", tmp_path / "f.o", stdin=SOURCE)
    file = elf.read(tmp_path / "f.o")
    relocations = file.relocations(lambda name: True)
    found = [
        string
        for index in range(len(file.sections))
        for string in kasan.guarded_strings(file, relocations, index)
    ]
    assert {string.text for string in found} == texts
    assert all(s.zone_end >= s.offset + len(s.text) + 32 for s in found)

    others = {s.name for s in file.sections if not s.name.startswith((".rela", *kasan.SECTIONS))}
    assert not [name for name in others if "ASAN" in name or "_sub_" in name]
