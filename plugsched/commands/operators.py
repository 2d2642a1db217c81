# SPDX-License-Identifier: GPL-2.0
"""The commands for operators. None of them needs a compiler."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import click

from plugsched.commands.shared import MAX_SECONDS as MAX_SECONDS
from plugsched.commands.shared import (
    NOT_DERIVED,
    PathType,
    json_option,
    module_argument,
    print_names,
    print_unapplied,
    watchdog_options,
    watchdog_seconds,
)
from plugsched.operate import control, live, metrics, modfile, obstacles
from plugsched.operate import install as installer
from plugsched.operate import package as packager

FORMAT = 1  # of --json

_DIRECTORY = PathType(exists=True, file_okay=False)
_root = click.option(
    "--root", type=_DIRECTORY, default="/", help="The top of the system, such as an image's."
)
_timeout = click.option(
    "--timeout",
    type=click.IntRange(0, MAX_SECONDS),
    default=control.SECONDS,
    metavar="SECONDS",
    help="How long to retry while a task is in the way. Default: 10.",
)

commands = click.Group()


def _print_json(**members: object) -> None:
    print(json.dumps({"format": FORMAT, **members}, indent=2, default=str))


@commands.command()
@module_argument
@json_option
def info(path: Path, as_json: bool) -> None:
    """Show what a module is for, and what it changes.

    In place of a file, this takes the name of a module that is installed for the running kernel.

    \b
    Example:
      plugsched info mine.ko
    """
    module = modfile.read(path)
    if as_json:
        shown = "name release kernel_build_id build_id has_trial signer patches changed functions"
        shown += " no_effect not_derived without config has_watchdog"
        _print_json(**{name: getattr(module, name) for name in shown.split()})
        return
    print(f"Name:       {module.name}")
    print(f"Kernel:     {module.release}, build ID {module.kernel_build_id}")
    print(f"Signature:  {'none' if module.signer is None else module.signer or 'unnamed'}")
    print(f"Redirects:  {len(module.functions)} functions")
    for subject in module.patches:
        print(f"Patch:      {subject}")
    for title, entries in (("Config:", module.config), ("Without:", module.without)):
        for entry in entries:
            print(f"{title:12}{entry}")
    if module.changed is not None:
        print_names("Changed functions", module.changed)
    if module.not_derived:
        print_names(NOT_DERIVED, module.not_derived)
    print_unapplied(module.no_effect)


@commands.command()
@module_argument
@json_option
def check(path: Path, as_json: bool) -> None:
    """List what keeps a module from running on this host.

    It changes nothing. The exit status is 1 if there is an obstacle.

    \b
    Example:
      sudo plugsched check mine.ko
    """
    module = modfile.read(path)
    found = obstacles.find(module)
    is_blocked = any(obstacle.certain for obstacle in found)
    if as_json:
        _print_json(obstacles=[asdict(obstacle) for obstacle in found])
    else:
        for obstacle in found:
            print(f"{obstacle.kind if obstacle.certain else 'note'}: {obstacle}")
        if not is_blocked:
            print(f"Found no obstacle to loading {module.name}.")
    raise SystemExit(int(is_blocked))


@commands.command()
@module_argument
@click.option(
    "--trial",
    type=click.IntRange(1, MAX_SECONDS),
    metavar="SECONDS",
    help="Roll back unless 'confirm' comes within this time, or if a task starves.",
)
@click.option(
    "--starve-after",
    "starve",
    type=click.IntRange(1, MAX_SECONDS),
    metavar="SECONDS",
    help="How long a runnable task may wait, in the trial and under the watchdog. Default: 10.",
)
@click.option(
    "--watchdog/--no-watchdog",
    default=None,
    help="Roll back whenever a task starves, also after a trial. Default: as it is installed.",
)
@_timeout
def load(
    path: Path, trial: int | None, starve: int | None, timeout: int, watchdog: bool | None = None
) -> None:
    """Switch this host to a module's scheduler.

    In place of a file, this takes the name of a module that is installed for the running kernel.

    The kernel itself undoes a trial, even if the scheduler starves your shell. It cannot undo
    a crash: a module is native kernel code.

    \b
    Example:
      sudo plugsched load mine.ko --trial 60
      sudo plugsched confirm
    """
    stored = next((kept.watchdog for kept in installer.installed() if kept.path == path), None)
    if stored and watchdog is None:
        watchdog, starve = True, starve or stored
    if starve and not trial and not watchdog:
        raise click.UsageError("--starve-after goes with --trial or --watchdog.")
    module = modfile.read(path)
    print(control.load(module, trial or 0, starve or control.SECONDS, timeout, watchdog))


@commands.command()
def confirm() -> None:
    """Keep the scheduler that is on trial.

    \b
    Example:
      ./health-check && sudo plugsched confirm
    """
    print(control.confirm())


@commands.command()
@_timeout
def reject(timeout: int) -> None:
    """End a trial now, and return to the scheduler that ran before it.

    \b
    Example:
      ./health-check && sudo plugsched confirm || sudo plugsched reject
    """
    print(control.reject(timeout))


@commands.command()
@_timeout
def unload(timeout: int) -> None:
    """Return to the built-in scheduler, and remove all scheduler modules.

    \b
    Example:
      sudo plugsched unload --timeout 60
    """
    print(control.unload(timeout))


def _numbered(fields: dict[str, str]) -> dict[str, str | int]:
    return {name: int(value) if value.isdecimal() else value for name, value in fields.items()}


def _describe(module: live.Loaded) -> str:
    report = module.report
    state = "running" + " with the watchdog" * module.watchdog if module.enabled else "not running"
    parts = [state, control.describe_trial(module.trial).removeprefix("been ")]
    if report.get("result") == "done":
        parts.append(f"last pause {module.pause_ns / 1e6:.1f} ms")
    elif report.get("result") in ("busy", "refused"):
        task = f"task {report['task']} " if "task" in report else ""
        parts.append(f"last switch {report['result']}: {task}{report.get('obstacle', '')}")
    return "; ".join(filter(None, parts))


def _checksum(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None


@commands.command()
@json_option
@click.option("--prometheus", is_flag=True, help="Print metrics in Prometheus' text format.")
@_root
def status(as_json: bool, root: Path, prometheus: bool = False) -> None:
    """Show which scheduler runs, and which modules are loaded and installed.

    \b
    Example:
      plugsched status --json | jq -r .scheduler
    """
    current, installed = live.running(), installer.installed(root)
    if as_json and prometheus:
        raise click.UsageError("Give either --json or --prometheus.")
    if prometheus:
        print(metrics.text(installed), end="")
        return
    if as_json:
        _print_json(
            kernel=live.release(),
            kernel_build_id=live.kernel_build_id(),
            scheduler=current and current.name,
            loaded=[
                {"name": m.name, "enabled": m.enabled, "build_id": m.build_id}
                | {"pause_ns": m.pause_ns, "watchdog": m.watchdog, "rollbacks": m.rollbacks}
                | {"report": _numbered(m.report), "trial": _numbered(m.trial)}
                for m in live.loaded()
            ],
            installed=[asdict(kept) | {"sha256": _checksum(kept.path)} for kept in installed],
        )
        return
    print(f"Scheduler:  {current.name if current else 'built-in'}, on Linux {live.release()}")
    for module in live.loaded():
        print(f"Loaded:     {module.name}: {_describe(module)}")
    for kept in installed:
        boot = ", left out at boot since a rollback" if kept.rolled_back else ", loaded at boot"
        how = boot * kept.at_boot + ", from a package" * kept.packaged
        how += ", with the watchdog" * bool(kept.watchdog)
        print(f"Installed:  {kept.name} for {kept.release}{how}")


@commands.command()
@module_argument
@watchdog_options
@_root
def install(path: Path, root: Path, watchdog: bool = False, starve: int | None = None) -> None:
    """Keep a module, and load it whenever its kernel boots.

    It is not loaded now. Of a kernel's modules, the one installed last is loaded. Boot with
    plugsched.enable=0 to skip it.

    \b
    Example:
      sudo plugsched install mine.ko
    """
    module = modfile.read(path)
    installer.install(module, root, watchdog_seconds(watchdog, starve))
    print(f"Installed {module.name}, to be loaded when Linux {module.release} boots.")


@commands.command()
@click.argument("name")
@click.option("--kernel", "release", metavar="RELEASE", help="Only this kernel's. Default: all.")
@_root
def uninstall(name: str, release: str | None, root: Path) -> None:
    """Remove an installed module. If it is running, it goes on.

    \b
    Example:
      sudo plugsched uninstall mine
    """
    for gone in installer.uninstall(name, release, root):
        left = [
            m.name for m in installer.installed(root) if m.at_boot and m.release == gone.release
        ]
        successor = left[0] if left else "the built-in scheduler"
        print(f"Uninstalled {gone.name}. Linux {gone.release} will boot with {successor}.")


@commands.command()
@module_argument
@click.option("--deb", is_flag=True, help="For dpkg.")
@click.option("--rpm", is_flag=True, help="For rpm. This needs rpmbuild.")
@click.option("--version", help="The package's version. Default: the date of FILE.ko.")
@click.option(
    "-o", "--output", type=_DIRECTORY, default=".", metavar="DIR", help="Where to write it."
)
@watchdog_options
def package(
    path: Path,
    deb: bool,
    rpm: bool,
    version: str | None,
    output: Path,
    watchdog: bool = False,
    starve: int | None = None,
) -> None:
    """Make a package that installs a module, and print its path.

    The hosts that install it need no plugsched.

    \b
    Example:
      sudo dpkg -i "$(plugsched package mine.ko --deb)"
    """
    if deb == rpm:
        raise click.UsageError("Give either --deb or --rpm.")
    described = packager.of_module(modfile.read(path), version, watchdog_seconds(watchdog, starve))
    print((packager.deb if deb else packager.rpm)(described, output))
