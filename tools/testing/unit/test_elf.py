# SPDX-License-Identifier: GPL-2.0
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

from plugsched.base import elf
from plugsched.base.errors import Error

names = st.from_regex(r"[a-z_.][a-z0-9_.,]{0,20}", fullmatch=True)
u32 = st.integers(0, 2**32 - 1)
symbols = st.lists(
    st.builds(elf.Symbol, names, st.integers(0, 1), u32, u32, st.integers(0, 2), st.integers(0, 2))
).map(lambda found: [elf.Symbol(""), *sorted(found, key=lambda symbol: symbol.bind)])
relocations = st.lists(
    st.builds(elf.Relocation, u32, st.integers(1, 24), u32, st.integers(-(2**63), 2**63 - 1))
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("elf") / "test.o"


def build(code, symbols, relocations):
    text = elf.Section(".text", elf.SHT_PROGBITS, elf.SHF_ALLOC, code, 16)
    rela = elf.relocation_section(".rela.text", relocations, 1, 2)
    return elf.write([elf.Section(""), text, *elf.symbol_sections(symbols, 3), rela])


@settings(max_examples=50)
@given(st.binary(), symbols, relocations)
def test_what_is_written_reads_back_here_and_in_pyelftools(path, code, symbols, relocations):
    path.write_bytes(build(code, symbols, relocations))
    file = elf.read(path)
    assert (file.sections[1].data, file.symbols) == (code, symbols)
    assert file.relocations() == {1: relocations}

    with path.open("rb") as stream:
        _, _, symtab, _, rela, _ = ELFFile(stream).iter_sections()
        assert [(s.name, s["st_value"]) for s in symtab.iter_symbols()] == [
            (s.name, s.value) for s in symbols
        ]
        fields = ("r_offset", "r_info_type", "r_info_sym", "r_addend")
        assert [tuple(r[f] for f in fields) for r in rela.iter_relocations()] == relocations


@given(st.data())
def test_a_truncated_file_is_refused(path, data):
    whole = build(b"\xc3", [elf.Symbol(""), elf.Symbol("f", 1)], [])
    path.write_bytes(whole[: data.draw(st.integers(0, len(whole) - 1))])
    with pytest.raises(Error, match="not a whole ELF file"):
        elf.read(path)
