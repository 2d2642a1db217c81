# SPDX-License-Identifier: GPL-2.0
"""Find a module's kernel in a form that virtme-ng can boot on the host's files."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel import debian
from plugsched.kernel.known import kbuild_of
from plugsched.kernel.target import Target
from plugsched.kernel.vmlinux import Vmlinux
from plugsched.operate.modfile import ModuleFile

_BZIMAGE = "arch/x86/boot/bzImage"
_NEEDED = ("9P_FS", "NET_9P_VIRTIO", "VIRTIO_PCI", "VIRTIO_CONSOLE")


@dataclass(frozen=True)
class Image:
    path: Path
    options: tuple[str | Path, ...]  # how virtme-run is told about it
    config: dict[str, str]


def _config(path: Path) -> dict[str, str]:
    return dict(re.findall(r"^CONFIG_(\w+)=([ym])$", path.read_text(), re.MULTILINE))


def _installed(root: Path, release: str) -> Image:
    image = root / f"boot/vmlinuz-{release}"
    config = _config(root / f"boot/config-{release}")
    return Image(image, ("--kimg", image, "--mods", "auto"), config)


def _built(module: ModuleFile, kbuild: Path) -> Image:
    if not (kbuild / _BZIMAGE).exists():
        raise Error(f"{kbuild} has no {_BZIMAGE}. Give --kernel-build a finished output tree.")
    if Vmlinux(kbuild / "vmlinux").build_id != module.kernel_build_id:
        raise Error(f"{module.name} is not for the kernel now in {kbuild}. Build it again.")
    config = _config(kbuild / ".config")
    if missing := [f"CONFIG_{name}" for name in _NEEDED if name not in config]:
        raise Error(f"A guest cannot reach your files without {', '.join(missing)}. Enable that.")
    modules = "auto" if any(config[name] == "m" for name in _NEEDED) else "none"
    return Image(kbuild / _BZIMAGE, ("--kdir", kbuild, "--mods", modules), config)


def _add_9p(release: str, directory: Path) -> None:
    """Debian's cloud kernel comes without it, and so could not reach the host's files."""
    target = Target(debian.headers(release), Path())
    options = ("NET_9P", "NET_9P_VIRTIO", "9P_FS")
    with host.scratch() as work, host.step(f"Building the 9p file system for {release}"):
        members = ("--strip-components=1", "--wildcards", "*/net/9p/*", "*/fs/9p/*")
        host.run("tar", "-xf", debian.source(release), "-C", work, "--no-same-owner", *members)
        (work / "Kbuild").write_text("obj-m := net/9p/ fs/9p/\n")
        target.make_modules(work, *(f"CONFIG_{o}=m" for o in options), failure="9p does not build.")
        for built in work.rglob("*.ko"):
            shutil.copy(built, directory)


def from_debian(release: str) -> Image:
    def complete(root: Path) -> None:
        # Debian 13 has its modules below usr/.
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")
        # Its later kernels leave it to their installation to fill /boot.
        for name in ("vmlinuz", "config"):
            if (beside := root / "lib/modules" / release / name).exists():
                (root / "boot").mkdir(exist_ok=True)
                shutil.copyfile(beside, root / f"boot/{name}-{release}")
        if "9P_FS" not in _config(root / f"boot/config-{release}"):
            _add_9p(release, root / "lib/modules" / release / "kernel")
        host.run("depmod", "-b", root, release)

    return _installed(debian.whole_image(release, complete), release)


def find(module: ModuleFile, kbuild: Path | None) -> Image:
    known = kbuild_of(module.kernel_build_id)
    if tree := kbuild or (known if known and (known / _BZIMAGE).exists() else None):
        return _built(module, tree.resolve())

    image, config = (Path(f"/boot/{name}-{module.release}") for name in ("vmlinuz", "config"))
    if os.access(image, os.R_OK) and config.exists() and _config(config).keys() >= set(_NEEDED):
        return _installed(Path("/"), module.release)
    if not debian.offers(module.release):
        raise Error(
            f"Cannot find Linux {module.release} to boot. Name its output tree with "
            "--kernel-build, or run 'apt-get update' if it is Debian's."
        )
    return from_debian(module.release)
