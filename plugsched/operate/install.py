# SPDX-License-Identifier: GPL-2.0
"""Keep modules for each kernel, with the files that load one at boot.

A store has a directory for each release. It holds the modules, `default`, a link to the one
for boot, the script `boot`, and `format`. Booting needs neither Python nor plugsched.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from string import Template

from plugsched.base import files, host
from plugsched.base.errors import Error, note
from plugsched.base.files import File, Link, Tree
from plugsched.operate import live, selinux
from plugsched.operate.modfile import NAME, ModuleFile

FORMAT = 1
STORE, PACKAGED_STORE = "var/lib/plugsched", "usr/lib/plugsched"
ROOT = Path("/")
_SOURCES = Path(__file__).with_name("boot")


@dataclass(frozen=True)
class Installed:
    name: str
    release: str
    path: Path
    at_boot: bool
    packaged: bool


def _kept(module: ModuleFile, store: str) -> Tree:
    directory = f"{store}/{module.release}"
    return {
        f"{directory}/format": File(b"%d\n" % FORMAT),
        f"{directory}/boot": File((_SOURCES / "boot.sh").read_bytes(), 0o755),
        f"{directory}/{module.name}.ko": File(module.data),
        f"{directory}/default": Link(f"{module.name}.ko"),
    }


def _started(prefix: str, name: str, store: str, conditions: str = "") -> Tree:
    """The unit, enabled, and the hooks that warn of a kernel without a module."""
    template = Template((_SOURCES / "plugsched.service").read_text())
    unit = template.substitute(store=f"/{store}", conditions=conditions)
    hook = File((_SOURCES / "hook.sh").read_bytes(), 0o755)
    return {
        f"{prefix}/systemd/system/{name}.service": File(unit.encode()),
        f"{prefix}/systemd/system/multi-user.target.wants/{name}.service": Link(
            f"../{name}.service"
        ),
        f"etc/kernel/postinst.d/zz-{name}": hook,
        f"{prefix}/kernel/install.d/99-{name}.install": hook,
    }


def packaged(module: ModuleFile) -> Tree:
    """No path is in another kernel's package. A module from 'install' has precedence."""
    name = f"plugsched-{re.sub(r'[^A-Za-z0-9-]', '_', module.release)}"
    conditions = (
        f"ConditionKernelVersion={module.release}\nConditionPathExists=!/{STORE}/%v/default"
    )
    return {
        **_started("usr/lib", name, PACKAGED_STORE, conditions),
        **_kept(module, PACKAGED_STORE),
    }


def installed(root: Path = ROOT) -> list[Installed]:
    def at_boot(path: Path) -> bool:
        defaults = (
            root / store / path.parent.name / "default" for store in (STORE, PACKAGED_STORE)
        )
        return next((link.resolve() for link in defaults if link.exists()), None) == path.resolve()

    return [
        Installed(path.stem, path.parent.name, path, at_boot(path), store == PACKAGED_STORE)
        for store in (STORE, PACKAGED_STORE)
        for path in sorted((root / store).glob("*/*.ko"))
    ]


def _require_known_format(directory: Path) -> None:
    if live.read(directory / "format") not in (None, str(FORMAT)):
        raise Error(f"{directory} was written by a newer plugsched. Upgrade this one.")


def install(module: ModuleFile, root: Path = ROOT) -> None:
    _require_known_format(root / STORE / module.release)
    tree = {**_started("etc", "plugsched", STORE), **_kept(module, STORE)}
    unit = next(iter(tree))
    if (root / unit).is_symlink():
        del tree[unit]
        note("plugsched.service is masked, and loads nothing until 'systemctl unmask plugsched'.")
    files.write(root, tree)
    selinux.label(root / STORE / module.release / f"{module.name}.ko")


def _remove(module: Installed) -> None:
    directory = module.path.parent
    if module.at_boot:
        (directory / "default").unlink()
    module.path.unlink()
    if not any(directory.glob("*.ko")):
        for name in ("boot", "format"):
            (directory / name).unlink(missing_ok=True)
        files.remove_empty([directory])


def uninstall(name: str, release: str | None, root: Path = ROOT) -> list[Installed]:
    """From one release, or from all. Returns what was removed."""
    name = re.sub(r"\.ko(\.(gz|xz|zst))?$", "", name).replace("-", "_")
    found = [m for m in installed(root) if m.name == name and release in (None, m.release)]
    ours = [module for module in found if not module.packaged]
    if not ours or not NAME.fullmatch(name):
        remedy = "Remove its package." if found else "'plugsched status' lists those that it did."
        raise Error(f"'plugsched install' did not install {name!r}. {remedy}")
    for module in ours:
        _require_known_format(module.path.parent)
    for module in ours:
        _remove(module)

    if all(module.packaged for module in installed(root)):
        for path in reversed(list(_started("etc", "plugsched", STORE))):
            (root / path).unlink(missing_ok=True)
        files.remove_empty([root / STORE / "loading", root / STORE])
    return ours


def guard_next_boot(module: ModuleFile) -> None:
    """If this module is the one for boot, a crash soon after must skip it there too."""
    for found in installed():
        if found.at_boot and (found.name, found.release) == (module.name, module.release):
            done = host.attempt("sh", found.path.with_name("boot"), "guard")
            if done.returncode:
                note(f"A crash now would not skip {module.name} at boot: {done.stderr.strip()}")
