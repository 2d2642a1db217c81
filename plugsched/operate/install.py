# SPDX-License-Identifier: GPL-2.0
"""Keep modules for each kernel, with the files that load one at boot.

A store has a directory for each release. It holds the modules, `default`, a link to the one
for boot, the script `boot`, and `format`. NAME.options has the parameters of a module that is to
run with the watchdog. Booting needs neither Python nor plugsched.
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
ROLLED_BACK = f"{STORE}/rolled-back"  # see boot/plugsched.rules
ROOT = Path("/")
_SOURCES = Path(__file__).with_name("boot")


@dataclass(frozen=True)
class Installed:
    name: str
    release: str
    path: Path
    at_boot: bool
    packaged: bool
    watchdog: int | None = None  # how many seconds it lets a task starve
    rolled_back: bool = False  # and so left out at boot


def _mark(root: Path, release: str, name: str) -> Path:
    return root / ROLLED_BACK / f"{release}.{name}"


def _watchdog_of(path: Path) -> int | None:
    found = re.search(r"\bstarve_ms=(\d{1,9})", live.read(path.with_suffix(".options")) or "")
    return int(found.group(1)) // 1000 if found else None


def _kept(module: ModuleFile, store: str, watchdog: int | None) -> Tree:
    directory, options = f"{store}/{module.release}", {}
    if watchdog:
        module.require_watchdog()
        text = b"watchdog=1 starve_ms=%d\n" % (1000 * watchdog)
        options[f"{directory}/{module.name}.options"] = File(text)
    return {
        **options,
        f"{directory}/format": File(b"%d\n" % FORMAT),
        f"{directory}/boot": File((_SOURCES / "boot.sh").read_bytes(), 0o755),
        f"{directory}/{module.name}.ko": File(module.data),
        f"{directory}/default": Link(f"{module.name}.ko"),
    }


def _started(prefix: str, name: str, store: str, conditions: str = "") -> Tree:
    """The unit, enabled, the rule for rollbacks, and hooks that warn of a kernel without module."""
    template = Template((_SOURCES / "plugsched.service").read_text())
    unit = template.substitute(store=f"/{store}", conditions=conditions)
    hook = File((_SOURCES / "hook.sh").read_bytes(), 0o755)
    return {
        f"{prefix}/systemd/system/{name}.service": File(unit.encode()),
        f"{prefix}/systemd/system/multi-user.target.wants/{name}.service": Link(
            f"../{name}.service"
        ),
        f"{prefix}/udev/rules.d/90-{name}.rules": File((_SOURCES / "plugsched.rules").read_bytes()),
        f"etc/kernel/postinst.d/zz-{name}": hook,
        f"{prefix}/kernel/install.d/99-{name}.install": hook,
    }


def packaged(module: ModuleFile, watchdog: int | None = None) -> Tree:
    """No path is in another kernel's package. A module from 'install' has precedence."""
    name = f"plugsched-{re.sub(r'[^A-Za-z0-9-]', '_', module.release)}"
    conditions = (
        f"ConditionKernelVersion={module.release}\nConditionPathExists=!/{STORE}/%v/default"
    )
    return {
        **_started("usr/lib", name, PACKAGED_STORE, conditions),
        **_kept(module, PACKAGED_STORE, watchdog),
    }


def installed(root: Path = ROOT) -> list[Installed]:
    def at_boot(path: Path) -> bool:
        defaults = (
            root / store / path.parent.name / "default" for store in (STORE, PACKAGED_STORE)
        )
        return next((link.resolve() for link in defaults if link.exists()), None) == path.resolve()

    def describe(path: Path, store: str) -> Installed:
        name, release = path.stem, path.parent.name
        state = _watchdog_of(path), _mark(root, release, name).exists()
        return Installed(name, release, path, at_boot(path), store == PACKAGED_STORE, *state)

    stores = (STORE, PACKAGED_STORE)
    return [describe(path, s) for s in stores for path in sorted((root / s).glob("*/*.ko"))]


def find(name: str) -> Installed | None:
    """The module of that name for the running kernel. One from 'install' has precedence."""
    wanted = name.replace("-", "_"), live.release()
    return next((module for module in installed() if (module.name, module.release) == wanted), None)


def forgive(name: str, release: str, root: Path = ROOT) -> None:
    """The operator wants it again, although it has been rolled back."""
    _mark(root, release, name).unlink(missing_ok=True)


def _require_known_format(directory: Path) -> None:
    if live.read(directory / "format") not in (None, str(FORMAT)):
        raise Error(f"{directory} was written by a newer plugsched. Upgrade this one.")


def install(module: ModuleFile, root: Path = ROOT, watchdog: int | None = None) -> None:
    _require_known_format(root / STORE / module.release)
    tree = {**_started("etc", "plugsched", STORE), **_kept(module, STORE, watchdog)}
    unit = next(iter(tree))
    if (root / unit).is_symlink():
        del tree[unit]
        note("plugsched.service is masked, and loads nothing until 'systemctl unmask plugsched'.")
    files.write(root, tree)
    if not watchdog:
        (root / STORE / module.release / f"{module.name}.options").unlink(missing_ok=True)
    forgive(module.name, module.release, root)
    selinux.label(root / STORE / module.release / f"{module.name}.ko")


def _remove(module: Installed) -> None:
    directory = module.path.parent
    if module.at_boot:
        (directory / "default").unlink()
    module.path.unlink()
    module.path.with_suffix(".options").unlink(missing_ok=True)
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
        if not any(m.name == name and m.release == module.release for m in installed(root)):
            _mark(root, module.release, name).unlink(missing_ok=True)

    if all(module.packaged for module in installed(root)):
        for path in reversed(list(_started("etc", "plugsched", STORE))):
            (root / path).unlink(missing_ok=True)
        files.remove_empty([root / STORE / "loading", root / ROLLED_BACK, root / STORE])
    return ours


def guard_next_boot(module: ModuleFile) -> None:
    """If this module is the one for boot, a crash soon after must skip it there too."""
    for found in installed():
        if found.at_boot and (found.name, found.release) == (module.name, module.release):
            done = host.attempt("sh", found.path.with_name("boot"), "guard")
            if done.returncode:
                note(f"A crash now would not skip {module.name} at boot: {done.stderr.strip()}")
