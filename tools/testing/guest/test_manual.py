# SPDX-License-Identifier: GPL-2.0
"""The README's and the tutorial's commands, as printed. Those that need root run in a guest."""

import re
import shlex
import tarfile
import textwrap
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest

from plugsched.base import host
from scripts.linux import ROOT
from tools.testing import kernels
from tools.testing.edits import Source
from tools.testing.measure import Module
from tools.testing.vm.machine import Machine

PYTHON = Path("/usr/bin/python3")
SECURE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"  # of Debian's sudo
PAGES = {"README": "README.md", "tutorial": "Documentation/plugsched/tutorial.rst"}
# A fifth, and what the batch task spends as a normal one while its programs start.
BATCH_SHARE, EQUAL_SHARE = pytest.approx(0.25, abs=0.13), pytest.approx(0.5, abs=0.1)


@dataclass(frozen=True)
class Step:
    """A command with the output that is printed below it, or 'edit' or 'save' with their text."""

    command: str
    text: str = ""


def page(name):
    text = (ROOT / PAGES[name]).read_text()
    if name == "README":
        return text.split("\n## Change a running scheduler\n")[1].split("\n## ")[0]
    return text


def commands(block):
    if not block.startswith("$ "):
        return [Step(re.sub(r"\s+#.*", "", line)) for line in block.splitlines() if line]
    return [Step(*part.split("\n", 1)) for part in re.split(r"^\$ ", block, flags=re.M)[1:]]


def steps(text):
    """Every indented block is commands, unless it is marked as C or as a file to save."""
    hidden = re.findall(r"```|`(?:sudo|pipx?|plugsched \w+)\s[^`]*`", text)
    assert not hidden, f"Print each command in an indented block, where it is run: {hidden}"
    found = []
    for before, block in re.findall(r"((?:^\S.*\n+)+)((?:^[ \t].*\n+)+)", f"{text}\n", re.M):
        block = textwrap.dedent(block).strip("\n") + "\n"
        if before.endswith("code-block:: c\n\n"):
            found.append(Step(f"edit {re.findall(r'Open ``(.*?)``', before)[-1]}", block))
        elif saved := re.search(r"as\s``(\S+)``:\s+\.\. code-block:: sh\n\n\Z", before):
            found.append(Step(f"save {saved.group(1)}", block))
        else:
            found += commands(block)
    return found


def batch_share(output):
    batch, normal = map(int, output.split())
    return batch / (batch + normal)


def pack_python(archive, environment):
    """Debian's cloud kernel cannot mount this machine's files, so the guest gets a copy."""
    script = "import sysconfig; print(sysconfig.get_path('stdlib'))"
    library = Path(host.run(PYTHON, "-c", script).strip())
    needed = host.run("ldd", PYTHON, *library.glob("lib-dynload/*.so"))
    with tarfile.open(archive, "w") as tar:
        for path in (environment, PYTHON, PYTHON.resolve(), library):
            tar.add(path, filter=lambda entry: None if entry.name.endswith(".a") else entry)
        for path in sorted(set(re.findall(r"(/\S+) \(0x", needed))):
            tar.add(Path(path).resolve(), path)


class Reader:
    """Follows a page. Each method that ACTIONS names does one kind of step, and checks it."""

    def __init__(self, text, directory, boot):
        self.text, self.boot = text, boot
        self.pipx, self.home = directory / "pipx", directory / "home"
        self.home.mkdir()

    def here(self, *words, cwd=None, **variables):
        """Without this checkout, or the tests' Python, on any path."""
        env = {"PATH": f"{self.pipx}/bin:/usr/bin:/bin", "PYTHONPATH": "", **variables}
        return host.run("timeout", "1800", *words, cwd=cwd or self.home, env=env)

    @cached_property
    def guest(self):
        """It has the installed plugsched, the reader's files, and a sudo that sets only PATH."""
        archive = self.pipx.with_name("python.tar")
        pack_python(archive, self.pipx)
        files = [archive, *(path for path in self.home.iterdir() if path.is_file())]
        guest = self.boot("stock", Machine(node_megabytes=1024), files=files)
        guest.run(f"""cd /; tar -xf {archive.name}; mkdir -p /run {self.bin_directory}
            ln -s {shlex.quote(str(self.pipx))}/bin/plugsched {self.bin_directory}
            printf '#!/bin/sh\\nPATH={SECURE_PATH} exec "$@"\\n' > /bin/sudo; chmod +x /bin/sudo""")
        return guest

    def scheduler(self):
        found = self.guest.run("grep -lsx 1 /sys/module/*/plugsched/enabled || true")
        return found.split("/")[3] if found else None

    def install_packages(self, step, packages):
        """Only as a rehearsal: 'make deps' has installed them."""
        headers = f"gcc-{host.run('gcc', '-dumpversion').strip()}-plugin-dev"
        assert headers in self.text
        names = re.sub(r"gcc-\d+-plugin-dev", headers, packages).split()
        return self.here("apt-get", "--simulate", "install", *names)

    def install_plugsched(self, step, bin_directory):
        self.bin_directory = bin_directory
        places = {"PIPX_HOME": "home", "PIPX_BIN_DIR": "bin", "PIPX_MAN_DIR": "man"}
        variables = {name: str(self.pipx / place) for name, place in places.items()}
        output = self.here(*step.command.split()[3:], cwd=ROOT, **variables)
        assert (self.pipx / "home/venvs/plugsched/bin/python").resolve() == PYTHON.resolve()
        return output

    def init(self, step):
        return self.here(*step.command.split(), "--kernel", kernels.stock().name)

    def edit(self, step, file):
        """The last line of the printed code is in the file already."""
        path = self.home / file
        Source(path.parent).replace(path.name, f"\t{step.text.splitlines()[-1]}\n", step.text)

    def use_editor(self, step, file):
        """The README leaves the edit and the test to the reader, who takes the tutorial's."""
        printed = {other.command.split()[0]: other for other in steps(page("tutorial"))}
        self.edit(printed["edit"], file)
        (self.home / "my-test").write_text(f"#!/bin/sh\n{printed['save'].text}")
        (self.home / "my-test").chmod(0o755)

    def save(self, step, file):
        (self.home / file).write_text(step.text)

    def build(self, step):
        return self.here(*step.command.split())

    def find_example(self, step):
        output = self.here(*step.command.split())
        added = re.findall(r"^\+\s+(\S.*)", Path(output.strip()).read_text(), re.M)
        assert added and all(line in self.text for line in added)
        return output

    def try_module(self, step):
        output = self.here(*step.command.split())
        assert batch_share(output) == BATCH_SHARE
        return output

    def measure(self, step):
        output = self.guest.run(step.command)
        assert batch_share(output) == (BATCH_SHARE if self.scheduler() else EQUAL_SHARE)
        return output

    def check(self, step):
        output = self.guest.run(step.command)
        assert self.scheduler() is None
        return output

    def load(self, step, name):
        output = self.guest.run(step.command)
        assert (self.scheduler(), Module(self.guest, name).trial()["state"]) == (name, "running")
        return output

    def confirm(self, step):
        output = self.guest.run(step.command)
        assert Module(self.guest, self.scheduler()).trial()["state"] == "confirmed"
        return output

    def unload(self, step):
        output = self.guest.run(step.command)
        assert self.guest.run("cat /proc/modules") == ""
        return output

    def install(self, step, file):
        return self.guest.run(f"{step.command}; cmp {file} /var/lib/plugsched/$(uname -r)/default")

    def uninstall(self, step):
        return self.guest.run(f"{step.command}; [ ! -e /var/lib/plugsched ]")


ACTIONS = {
    r"sudo apt-get install (\w[\w+.-]*(?: \w[\w+.-]*)*)": Reader.install_packages,
    r"sudo PIPX_HOME=/\S+ PIPX_BIN_DIR=(/[\w/]+) pipx install \.": Reader.install_plugsched,
    r"plugsched init \w+": Reader.init,
    r"edit (\w[\w/]+\.c)": Reader.edit,
    r"\$EDITOR (\w[\w/]+\.c)": Reader.use_editor,
    r"save (\w+\.sh)": Reader.save,
    r"plugsched build \w+ -o \w+\.ko": Reader.build,
    r"plugsched examples \w+": Reader.find_example,
    r"plugsched try \w+\.ko -- (?:\./my-test|sh \w+\.sh)": Reader.try_module,
    r"sh \w+\.sh": Reader.measure,
    r"sudo plugsched check \w+\.ko": Reader.check,
    r"sudo plugsched load (\w+)\.ko --trial \d+": Reader.load,
    r"sudo plugsched confirm": Reader.confirm,
    r"sudo plugsched unload": Reader.unload,
    r"sudo plugsched install (\w+\.ko)": Reader.install,
    r"sudo plugsched uninstall \w+": Reader.uninstall,
}


def action(step):
    for pattern, method in ACTIONS.items():
        if match := re.fullmatch(pattern, step.command):
            return method, match.groups()
    raise AssertionError(f"This test does not know how to run: {step.command}")


@pytest.mark.parametrize("name", PAGES)
def test_every_printed_command_is_known(name):
    methods = {action(step)[0] for step in steps(page(name))}
    assert methods >= {Reader.install_plugsched, Reader.build, Reader.try_module, Reader.unload}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("Run:\n\n    pip install .\n", "how to run: pip install"),
        ("Run::\n\n  plugsched init a\n\n  plugsched load a.ko\n", "how to run: plugsched load"),
        ("Run::\n\n  $ plugsched init a; true\n  Done.\n", "how to run: plugsched init a; true"),
        ("Run ``sudo plugsched unload``.\n", "in an indented block"),
        ("Run:\n\n```\nmake\n```\n", "in an indented block"),
    ],
)
def test_a_command_that_would_not_be_run_is_a_failure(text, complaint):
    with pytest.raises(AssertionError, match=complaint):
        list(map(action, steps(text)))


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGES)
def test_the_commands_work_as_printed(boot, tmp_path_factory, name):
    with ExitStack() as stack:

        def booted(*arguments, **options):
            return stack.enter_context(boot(*arguments, **options))

        reader = Reader(page(name), tmp_path_factory.mktemp(name), booted)
        for step in steps(reader.text):
            method, arguments = action(step)
            output = method(reader, step, *arguments)
            print(f"$ {step.command}\n{output or ''}")
            assert output is None or step.text in f"{output}\n", step.command
