# SPDX-License-Identifier: GPL-2.0
"""The commands for those who write a scheduler."""

import json
from pathlib import Path

import click

from plugsched.analysis import explain, sides
from plugsched.analysis.boundary import Boundary
from plugsched.analysis.plan import Effect
from plugsched.author import build as builder
from plugsched.author import carry, workspace
from plugsched.author.bundle import transfer
from plugsched.author.choices import Choices
from plugsched.base.errors import Error
from plugsched.commands.shared import (
    NOT_DERIVED,
    PathType,
    edit_options,
    json_option,
    module_argument,
    print_names,
    print_unapplied,
)
from plugsched.edit import kconfig, mails
from plugsched.guest import tryout
from plugsched.kernel import find
from plugsched.kernel.profile import KNOWN
from plugsched.operate import modfile

EXAMPLES = Path(__file__).parents[1] / "examples"
# In the flat queue of 7.3 a group has no virtual time to borrow against.
_NOT_FOR = {"bvt": ("7.3",)}

_PATH = PathType()
_OUTPUT = PathType(is_replaced=True)
_EXISTING = PathType(exists=True)
_FILE = PathType(exists=True, dir_okay=False)
_directory = click.argument("directory", metavar="DIR", type=_PATH)


commands = click.Group()


@commands.command()
@_directory
@click.option(
    "--kernel",
    "release",
    metavar="RELEASE",
    help="As 'uname -r' prints it. "
    "Its packages are downloaded if need be. Default: the running kernel.",
)
@click.option(
    "--kernel-build",
    "kbuild",
    type=_EXISTING,
    metavar="KBUILD_DIR",
    help="The output tree of a kernel that you built.",
)
@click.option(
    "--bundle",
    type=_FILE,
    metavar="FILE",
    help="From 'plugsched bundle'. Its Makefiles and its compiler run as you, so take one only "
    "from somebody whom you trust.",
)
@click.option("--source", type=_EXISTING, help="The kernel's source tree or tarball.")
@click.option("--vmlinux", type=_FILE, help="The kernel's unstripped vmlinux.")
@click.option(
    "--make-variable",
    "variables",
    metavar="NAME=VALUE",
    multiple=True,
    help="What make was given when the kernel was built, such as KCFLAGS=-O3. May be repeated.",
)
@click.option(
    "--from",
    "other",
    type=_EXISTING,
    metavar="OTHER_DIR",
    help="Bring that workspace's commits and edits along. It stays as it is.",
)
def init(
    directory: Path,
    release: str | None,
    kbuild: Path | None,
    source: Path | None,
    vmlinux: Path | None,
    variables: tuple[str, ...],
    bundle: Path | None = None,
    other: Path | None = None,
) -> None:
    """Make DIR a git tree of a kernel's own kernel/sched.

    \b
    Example:
      plugsched init work
      plugsched init work --kernel-build ~/linux/output
      plugsched init next --kernel 6.12.122+deb12-amd64 --from work
    """
    if release is not None and kbuild:
        raise click.UsageError("Give --kernel or --kernel-build, not both.")
    if bundle and (release is not None or kbuild or source or vmlinux or variables):
        raise click.UsageError("A bundle holds the whole kernel. Give --bundle alone.")
    workspace.require_vacant(directory)
    edits = carry.read(other, directory) if other else None
    if bundle:
        target, source = transfer.open_(bundle)
    else:
        target, source = find.kernel(release, kbuild, source, vmlinux, variables)

    verified = workspace.create(directory.resolve(), target, source.resolve())
    print(
        f"{verified} functions match {target.release}. Edit {directory / 'kernel/sched'}, "
        "then run 'plugsched build'."
    )
    if edits:
        print(carry.replay(edits, workspace.load(directory)))


@commands.command()
@_directory
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
def add(directory: Path, files: tuple[str, ...]) -> None:
    """Take more files of the kernel's source into DIR, to edit them.

    \b
    Example:
      plugsched add work include/linux/sched.h kernel/fork.c
    """
    workspace.load(directory).add(files)
    print(f"Edit {', '.join(str(directory / file) for file in files)}.")


def _show_effect(effect: Effect) -> None:
    for title, names in (
        ("New variables, which start from their initial value", effect.new_variables),
        ("Variables that are gone, and stay as they are in vmlinux", effect.gone_variables),
        (NOT_DERIVED, effect.not_derived),
        (
            "Edited functions in which a sleeping task holds up a switch or a rollback",
            effect.sleepers,
        ),
    ):
        if names:
            print_names(title, names)
    if effect.rebuilds_domains:
        print("The scheduling domains will be built again at each switch.")
    if effect.reweighs_tasks:
        print("Each task's weight will be set again at each switch.")
    print_unapplied(effect.unapplied)


@commands.command()
@_directory
@click.option(
    "--patch",
    "patches",
    type=_EXISTING,
    multiple=True,
    help="Apply this diff or mbox too, for this build only, or a directory of patches and new "
    "source files. May be repeated.",
)
@click.option("--name", help="The module's name. Default: that of the output, or plugsched.")
@click.option("-o", "--output", type=_OUTPUT, metavar="FILE.ko", help="Default: NAME.ko.")
@edit_options
@click.option("--skip-applied", is_flag=True, help="Pass over patches that the kernel has.")
@click.option("--keep-tmp", is_flag=True, help="Keep the output of each stage, and say where.")
def build(
    directory: Path,
    patches: tuple[Path, ...],
    name: str | None,
    output: Path | None,
    sign: tuple[Path | str, Path] | None,
    keep_tmp: bool,
    settings: tuple[str, ...] = (),
    without: tuple[str, ...] = (),
    skip_applied: bool = False,
    whole: bool = False,
) -> None:
    """Build a scheduler module from DIR as it is now.

    \b
    Example:
      plugsched build work -o mine.ko
      plugsched build work --patch series.mbox --name fix --sign key.pem cert.pem
    """
    name = (output.stem if output else "plugsched") if name is None else name
    module, output = builder.module_name(name), output or Path(f"{name}.ko")
    work = workspace.load(directory)
    choices = Choices(dict(map(kconfig.setting, settings)), without, skip_applied, whole)
    plan = builder.build(work, output, module, patches, sign, keep_tmp, choices)

    print_names("Changed functions", (key.name for key in plan.changed))
    for title, keys in (
        ("Added", plan.added & plan.private),
        ("Removed", plan.removed),
        ("Removed, but left in vmlinux for the callers that remain", plan.kept),
        ("Added, but left out as unused", plan.added - plan.private),
        ("New initcalls, which run after each switch", plan.initcalls),
        (
            "Tables whose new entries are registered after each switch",
            [t.table for t in plan.tables],
        ),
        ("New values, which are written at each switch", {cell.variable for cell in plan.cells}),
        ("Functions whose waits each switch interrupts, as SIGSTOP would", plan.waited_in[1]),
    ):
        if keys:
            print_names(title, (key.name for key in keys))
    grown = sides.find(plan.program)
    if grown.fields:
        print_names("New fields, which start as zero", grown.fields)
    if grown.looked_up:
        print_names("Structs whose new fields fit no hole, and cost a lookup", grown.looked_up)
    _show_effect(plan.effect)
    if not plan.rebuilds_queues:
        print("The edit does not reach the run queues, so a switch leaves them alone.")
    print(
        f"Wrote {output}: module {module} for {work.target.release}, "
        f"which redirects {len(plan.redirected)} function{'s' * (len(plan.redirected) != 1)}."
    )


def _show_all(found: Boundary, as_json: bool) -> None:
    functions, fields = explain.functions(found).values(), explain.fields(found)
    if as_json:
        print(
            json.dumps(
                {
                    "format": explain.FORMAT,
                    "functions": [function.json() for function in functions],
                    "fields": [{"name": name, "class": kind} for name, kind in fields.items()],
                },
                indent=2,
            )
        )
        return
    for title, kind, editable in (
        ("interface functions, entered from outside", "interface", True),
        ("internal functions, reached only from replaced code", "internal", True),
        ("external functions that stay unless edited", "external", True),
        ("external functions that cannot be edited", "external", False),
    ):
        print_names(title, (f.name for f in functions if (f.kind, f.editable) == (kind, editable)))
    for kind in ("private", "shared"):
        print_names(f"{kind} fields", (name for name in fields if fields[name] == kind))


def _show_one(found: Boundary, name: str, as_json: bool) -> None:
    function, holders = explain.lookup(found, name)
    if as_json:
        extra = {"compiled_into": [holder.json() for holder in holders]}
        print(json.dumps({"format": explain.FORMAT, **function.json(), **extra}, indent=2))
        return
    verdict = "can be edited" if function.editable else "cannot be edited"
    print(f"{function.name} ({function.file}) is {function.kind} and {verdict}:\n  {function.why}")
    if holders != [function]:
        print("Its code is in:")
        for holder in holders:
            print(f"  {holder.name}, {holder.kind}: {holder.why}")


@commands.command()
@_directory
@click.argument("function", required=False)
@json_option
def boundary(directory: Path, function: str | None, as_json: bool) -> None:
    """Show what the module replaces, or explain one FUNCTION.

    \b
    Example:
      plugsched boundary work update_curr
    """
    found = workspace.load(directory).boundary()
    if function is None:
        _show_all(found, as_json)
    else:
        _show_one(found, function, as_json)


@commands.command("try")
@module_argument
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option(
    "--kernel-build",
    "kbuild",
    type=_EXISTING,
    metavar="KBUILD_DIR",
    help="The output tree of the module's kernel, if the module was built elsewhere.",
)
@click.option("--cpus", type=click.IntRange(1, 255), default=2, metavar="N", help="Default: 2.")
@click.option(
    "--memory", type=click.IntRange(256), default=1024, metavar="MIB", help="Default: 1024."
)
def try_(path: Path, command: tuple[str, ...], kbuild: Path | None, cpus: int, memory: int) -> None:
    """Boot a module's kernel in a guest, load it, and run a shell or COMMAND.

    The guest sees your files. It can write only to the current directory. The exit status is
    that of COMMAND. This needs QEMU, and no root.

    \b
    Example:
      plugsched try mine.ko
      plugsched try mine.ko -- hackbench -g 2
    """
    raise SystemExit(tryout.run(modfile.read(path), command, kbuild, cpus, memory))


@commands.command()
@click.argument("name", required=False)
def examples(name: str | None) -> None:
    """List the example schedulers with the kernels they are for, or print the path of one.

    \b
    Example:
      plugsched build work --patch "$(plugsched examples bvt)" -o bvt.ko
    """
    found = {path.stem: path for path in sorted(EXAMPLES.iterdir())}
    if name is None:
        for stem, path in found.items():
            patch = min(path.glob("*.patch")) if path.is_dir() else path
            subject = mails.split(patch.read_bytes())[0].subject
            series = (name for name in KNOWN if name not in _NOT_FOR.get(stem, ()))
            print(f"{stem:10}{subject} (Linux {', '.join(series)})")
    elif name in found:
        print(found[name])
    else:
        raise Error(f"There is no example {name!r}. Choose from: {', '.join(found)}.")
