# SPDX-License-Identifier: GPL-2.0
"""Build .deb packages of the tools and of the patched kernel."""

import compileall
import platform
import py_compile
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import plugsched
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.base.files import File
from plugsched.operate import package
from plugsched.operate.package import Package

from . import kernel
from .linux import ROOT, locate

_LIBRARY = "usr/lib/plugsched-python"
_LAUNCHER = f"""#!/usr/bin/python3 -I
import sys

sys.path.insert(0, "/{_LIBRARY}")
from plugsched.commands.main import main

main()
"""


def version() -> str:
    """It rises with each commit, and has no '-', which would make Kbuild link vmlinux anew."""
    committed = host.attempt("git", "log", "-1", "--format=%ct", cwd=ROOT).stdout.strip()
    date = time.gmtime(int(committed) if committed else None)
    return f"{plugsched.__version__}+{time.strftime('%Y%m%d%H%M', date)}"


def _files(directory: Path, prefix: str) -> Iterator[tuple[str, File]]:
    for path in sorted(directory.rglob("*")):
        if path.is_file():
            mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
            yield f"{prefix}/{path.relative_to(directory)}", File(path.read_bytes(), mode)


def _licence(name: str) -> dict[str, File]:
    return {f"usr/share/doc/{name}/copyright": File((ROOT / "COPYING").read_bytes())}


def plugsched_package() -> Package:
    """It brings its Python libraries, since Debian lacks two of them."""
    with host.scratch() as work:
        library = work / "library"
        host.run(sys.executable, "-m", "pip", "install", "--no-compile", "--target", library, ROOT)
        shutil.rmtree(library / "bin")
        shared = dict(_files((library / "share").rename(work / "share"), "usr/share"))
        # Timestamps do not survive packaging.
        by_hash = py_compile.PycInvalidationMode.CHECKED_HASH
        compileall.compile_dir(library, ddir=f"/{_LIBRARY}", quiet=1, invalidation_mode=by_hash)
        tree = dict(_files(library, _LIBRARY))
    tree |= {name: file for name, file in shared.items() if "plugsched" in name}
    return Package(
        "plugsched",
        version(),
        "replace the scheduler of a running Linux 6.12 kernel",
        ["Builds kernel/sched as a module, and loads, installs and packages such modules."],
        tree | _licence("plugsched") | {"usr/bin/plugsched": File(_LAUNCHER.encode(), 0o755)},
        fields={
            "Depends": "python3 (>= 3.11), kmod",
            "Suggests": "busybox-static, g++, git, make, qemu-system-x86, rpm",
        },
    )


def _installed(tool: str, *variables: str) -> dict[str, File]:
    with host.scratch() as root:
        place = f"DESTDIR={root}", "PREFIX=/usr"
        host.run("make", "-C", ROOT / "tools" / tool, "install", *place, *variables)
        return dict(_files(root / "usr", "usr"))


def cpu_tag_package() -> Package:
    return Package(
        "cpu-tag",
        version(),
        "make tenants of systemd's slices",
        ["Units that set cpu.tag or cpu.tag.children before each start of a slice."],
        _installed("cpu-tag") | _licence("cpu-tag"),
        fields={"Depends": "systemd"},
    )


def ansible(program: str) -> Path:
    return Path(sys.executable).with_name(program)


def collection(directory: Path) -> Path:
    """For 'ansible-galaxy collection install'."""
    directory.mkdir(parents=True, exist_ok=True)
    with host.scratch() as work:
        build = ("collection", "build", "--output-path", work, ROOT / "tools/ansible")
        host.run(
            ansible("ansible-galaxy"),
            *build,
            env={"LC_ALL": "C.UTF-8", "ANSIBLE_HOME": str(work / "home")},
        )
        (built,) = work.glob("*.tar.gz")
        return Path(shutil.copy(built, directory))


def schedaudit_package() -> Package:
    with host.scratch() as work:
        tree = _installed("schedaudit", f"O={work}")
    tree["usr/bin/schedaudit"] = tree.pop("usr/sbin/schedaudit")
    return Package(
        "schedaudit",
        version(),
        "check that tenants never share an SMT core",
        ["Watches the scheduler's tracepoints, and fails if two tenants overlap."],
        tree | _licence("schedaudit"),
        fields={"Depends": f"libbpf1, libc6 (>= {platform.libc_ver()[1]})"},
    )


def _kernel_packages(directory: Path) -> list[Path]:
    """Linux's own packaging: the image, its headers, and the vmlinux that plugsched needs."""
    output, cache = kernel.build_as_asked(), locate().cache
    release = (output / "include/config/kernel.release").read_text().strip()
    full_version = f"{release.split('-')[0]}+{version()}"
    variables = {"KDEB_PKGVERSION": full_version, "KDEB_CHANGELOG_DIST": "unstable"}
    with host.locked(cache / "src"), host.step(f"Packaging Linux {release}"):
        host.run(
            *kernel.make_command(cache / "src", output),
            *("-s", "bindeb-pkg", "KDEB_COMPRESS=zstd"),
            env=kernel.BUILDER | variables,
            failure="The kernel cannot be packaged. That takes Debian's debhelper and dpkg-dev.",
        )
        # They appear beside the output tree. The series leaves linux-libc-dev as it is.
        built = list(cache.glob(f"linux-*_{full_version}_*"))
        ours = (path for path in built if path.name.startswith(("linux-image", "linux-headers")))
        kept = [Path(shutil.move(path, directory / path.name)) for path in ours]
        for path in built:
            path.unlink(missing_ok=True)
        shutil.rmtree(output / "debian")
    return kept


def build() -> None:
    if kernel.asked_flavour() == "unpatched":
        raise Error("The unpatched kernel is for comparisons only. Leave out FLAVOUR.")
    directory = ROOT / "build/packages"
    directory.mkdir(parents=True, exist_ok=True)
    with host.step("Packaging the tools"):
        tools = (plugsched_package, schedaudit_package, cpu_tag_package)
        built = [*(package.deb(tool(), directory) for tool in tools), collection(directory)]
    print(*built, *_kernel_packages(directory), sep="\n")
