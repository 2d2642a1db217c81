# SPDX-License-Identifier: GPL-2.0
"""What worked with the last release still works: its Python names, its commands and its stores."""

import importlib
import importlib.util
import json
import re
import sys
from pathlib import Path

import click
import pytest

from plugsched.base import elf, host
from scripts.linux import ROOT
from tools.testing import interface, release
from tools.testing.kernels import plugsched, try_plugsched


@pytest.fixture(scope="module", params=[release.COMMIT, *release.LATER], ids=lambda id_: id_[:7])
def released(request):
    return json.loads(release.python(interface.__file__, commit=request.param))


def test_it_is_the_release_that_is_described():
    released = json.loads(release.python(interface.__file__))
    assert Path(released["file"]).is_relative_to(release.tree())
    files = {f"plugsched.{path.stem}" for path in release.tree().glob("plugsched/[!_]*.py")}
    assert released["modules"].keys() == {"plugsched", *files}
    names = released["modules"]["plugsched.workspace"]
    assert {"FORMAT", "load", "Workspace.root", "Workspace.baseline"} <= names.keys()
    assert [1, ["directory"]] not in names["Workspace.stage"]
    assert [0, ["directory"]] in names["Workspace.stage"]
    assert released["usage"]["plugsched build: --sign"]["values"] == 2


def test_every_name_is_where_it_was_and_takes_the_same_calls(released):
    lost = [
        f"{module}: {loss}"
        for module, names in released["modules"].items()
        for loss in interface.lost_names(names, importlib.import_module(module))
    ]
    assert lost == [], "Add what has moved to plugsched/aliases.py."


def test_every_command_and_option_exists(released):
    commands = importlib.import_module("plugsched.cli").commands
    assert list(interface.lost_usage(released["usage"], commands)) == []


LIBRARY = """
from dataclasses import dataclass
LOW, HIGH = 1, 2
def find(name, depth=0, *more, quiet=False): pass
@dataclass
class Record:
    size: int
    @property
    def empty(self): pass
    def grow(self, by): pass
class Reader:
    def __init__(self, path): self.place = 0
"""


@pytest.mark.parametrize(
    ("old", "new", "loss"),
    [
        ("quiet=False", "quiet=False, added=None", None),
        ("size: int", "size: int\n    added: int = 0", None),
        ("HIGH", "TOP", "HIGH is gone"),
        ("def find", "def search", "find is gone"),
        ("name, depth=0", "title, depth=0", "find(name=_) does not bind"),
        ("name, depth=0", "depth=0, name=0", "find(_, depth=_, quiet=_) does not bind"),
        ("depth=0", "depth", "find(name=_) does not bind"),
        ("*more", "*", "find(_, _, _, _,"),
        ("quiet=False", "quiet=False, added", "find(name=_) does not bind"),
        ("size: int", "size: int\n    added: int", "Record(size=_) does not bind"),
        ("size: int", "def __init__(self, size): pass", "Record.size is gone"),
        ("def empty", "def vacant", "Record.empty is gone"),
        ("@property", "", "Record.empty has become a method"),
        ("self, by", "self", "Record.grow(by=_) does not bind"),
        ("self, path", "self, path, mode", "Reader(path=_) does not bind"),
        ("self.place", "self.offset", "Reader.place is gone"),
    ],
)
def test_a_lost_name_or_call_is_noticed(tmp_path, monkeypatch, old, new, loss):
    def imported(name, text):
        (tmp_path / f"{name}.py").write_text(text)
        spec = importlib.util.spec_from_file_location(name, tmp_path / f"{name}.py")
        monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules[name])
        return sys.modules[name]

    promised = interface.names(imported("before", LIBRARY))
    found = list(interface.lost_names(promised, imported("after", LIBRARY.replace(old, new))))
    assert [text[: len(loss or text)] for text in found] == ([loss] if loss else [])


def test_a_lost_command_or_option_is_noticed():
    def group(**verbs):
        return click.Group(commands=[click.Command(name, params=verbs[name]) for name in verbs])

    def option(*spellings, **settings):
        return click.Option(spellings, **settings)

    before = group(a=[option("-o", "--out"), option("--all", multiple=True), option("--n")], b=[])
    changed = [option("--out"), option("--all"), option("--n", is_flag=True), click.Argument(["x"])]
    after = group(a=changed, added=[click.Argument(["x"])])
    assert list(interface.lost_usage(interface.usage(before), after)) == [
        "plugsched a: -o is gone",
        "plugsched a: --all cannot be repeated",
        "plugsched a: --n takes another number of values",
        "plugsched b is gone",
        "plugsched a: argument 1 has become required",
    ]


KERNEL, OTHER_KERNEL = "6.12.9+deb13-amd64", "6.12.10+deb13-amd64"


def module_file(directory, name, kernel):
    """It has the form of the release's modules, and no code."""
    info = f"name={name}\0vermagic={kernel} SMP\0plugsched_format=1\0".encode()
    sizes = {"build_id": 20, "functions": 0, "bodies": 0}
    symbols = [elf.Symbol(f"plugsched_{part}", 2, 0, size) for part, size in sizes.items()]
    sections = [
        elf.Section(""),
        elf.Section(".modinfo", elf.SHT_PROGBITS, data=info),
        elf.Section(".rodata", elf.SHT_PROGBITS, data=bytes(20)),
        *elf.symbol_sections([elf.Symbol(""), *symbols], 4),
    ]
    (directory / f"{name}.ko").write_bytes(elf.write(sections))
    return directory / f"{name}.ko"


@pytest.fixture
def root(tmp_path):
    """A system on which the release has installed a module for each of two kernels."""
    (tmp_path / "root").mkdir()
    for name, kernel in (("old", KERNEL), ("other", OTHER_KERNEL)):
        file = module_file(tmp_path, name, kernel)
        release.plugsched("install", file, "--root", tmp_path / "root")
    return tmp_path / "root"


def test_the_releases_store_is_read_added_to_and_emptied(root, tmp_path):
    def installed():
        found = json.loads(plugsched("status", "--json", "--root", root))["installed"]
        return {module["name"]: (module["release"], module["at_boot"]) for module in found}

    other = {"other": (OTHER_KERNEL, True)}
    assert installed() == {"old": (KERNEL, True), **other}

    plugsched("install", module_file(tmp_path, "new", KERNEL), "--root", root)
    assert installed() == {"old": (KERNEL, False), "new": (KERNEL, True), **other}

    plugsched("uninstall", "old", "--root", root)
    assert installed() == {"new": (KERNEL, True), **other}
    for name in ("new", "other"):
        plugsched("uninstall", name, "--root", root)
    assert [path for path in root.rglob("*") if path.is_symlink() or not path.is_dir()] == []


def test_the_releases_store_is_accepted_for_its_format(root):
    (record,) = root.rglob(f"{KERNEL}/format")
    record.write_text("1000\n")
    done = try_plugsched("uninstall", "old", "--root", root)
    assert done.returncode == 1 and "newer plugsched" in done.stderr, done.stderr


LIST_IMPORTS = """
import atexit, runpy, sys
atexit.register(lambda: print("Imported:", *sys.modules))
runpy.run_module("plugsched", run_name="__main__")
"""
LIBRARIES = {"elftools", "iced_x86", "virtme"}
FOR_OPERATORS = (
    r"plugsched(\.(aliases|(base|operate)(\..*)?|commands(\.(main|operators|shared))?))?"
)


def builder_parts(output):
    status, _, names = output.partition("Imported:")
    assert status.startswith("Scheduler:")
    ours = {name for name in names.split() if name.partition(".")[0] == "plugsched"}
    assert ours
    libraries = LIBRARIES & set(names.split())
    return libraries | {name for name in ours if not re.fullmatch(FOR_OPERATORS, name)}


def test_status_imports_nothing_of_the_builder(tmp_path):
    output = host.run(sys.executable, "-c", LIST_IMPORTS, "status", "--root", tmp_path, cwd=ROOT)
    assert builder_parts(output) == set()


def test_the_releases_status_is_seen_to_import_the_builder(tmp_path):
    output = release.python("-c", LIST_IMPORTS, "status", "--root", tmp_path)
    assert builder_parts(output) >= {"plugsched.build", *LIBRARIES}
