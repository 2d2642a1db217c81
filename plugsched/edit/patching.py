# SPDX-License-Identifier: GPL-2.0
"""Apply the user's patches to a staged copy of the source."""

import bisect
import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from plugsched.base import host, links
from plugsched.base.errors import Error, note
from plugsched.edit import diffs, mails
from plugsched.edit.diffs import FileDiff, Hunk
from plugsched.edit.linux import TOP_DIRECTORIES, Linux
from plugsched.edit.origins import Applied
from plugsched.kernel.scope import SCHED

MAX_PATCH_BYTES = 16 << 20

_COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd", b"BZh9", b"PK\3\4")
_IN_SCHEDULER = re.compile(r"(?:^|/)(kernel/sched/[\w./+-]+)$")
_HARMLESS = re.compile(
    r"(?:^|/)((?:Documentation|samples|tools|arch/(?!x86/)\w+|arch/x86/configs|kernel/configs)/.*"
    r"|MAINTAINERS$)"
)
_LINUX_DIRECTORY = re.compile(rf"(?:^|/)({'|'.join(TOP_DIRECTORIES)})/")


@dataclass
class Intake:
    """How a build takes its patches, and what became of them."""

    linux: Linux | None = None  # without it, only kernel/sched can change
    without: frozenset[str] = frozenset()  # files
    skip_applied: bool = False
    series: str = ""  # of the kernel

    applied: list[Applied] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)
    skipped: list[str] = field(default_factory=list)
    finished: list[str] = field(default_factory=list)  # all that are dealt with, in any way


def is_harmless(file: str) -> bool:
    """Whether a file of Linux has no bearing on this machine's kernel."""
    return bool(_HARMLESS.match(file))


def _in_scheduler(written: str | None, stage: Path, other: str | None = None) -> str | None:
    """The path from the top of Linux, if it means a file of kernel/sched.

    `other` is the diff's other name for the file.
    """
    path = posixpath.normpath(written or ".")
    if match := _IN_SCHEDULER.search(path):
        return match.group(1)
    # Where the two names differ in a directory, what leads up to that is not part of Linux.
    parts, others = path.split("/"), posixpath.normpath(other or path).split("/")
    differing = [n for n, (a, b) in enumerate(zip(parts[:-1], others[:-1], strict=False)) if a != b]
    path = "/".join(parts[differing[0] + 1 :]) if differing else path
    # A diff that was made inside kernel/sched, or between two copies of it.
    name = re.fullmatch(r"(?:.*/)?(\w{1,100}\.[ch])(?:\.\w+|~)?", path)
    if name and not _LINUX_DIRECTORY.search(path) and (stage / SCHED / name.group(1)).exists():
        return f"{SCHED}/{name.group(1)}"
    return None


def _paths(diff: FileDiff, stage: Path) -> tuple[str | None, str | None] | None:
    """The old and the new path, or None if the diff is of another part of Linux."""
    if diff.move:
        old, new = _in_scheduler(diff.old, stage), _in_scheduler(diff.new, stage)
        return (old, new) if old and new else None
    old, new = _in_scheduler(diff.old, stage, diff.new), _in_scheduler(diff.new, stage, diff.old)
    # diff names the same file twice, as in fair.c.orig and fair.c.
    names = [path for path in (new, old) if path]
    if not names:
        return None
    path = next((name for name in names if (stage / name).exists()), names[0])
    is_added = diff.new and not (stage / path).exists() and [h.start for h in diff.hunks] == [0]
    return (path if diff.old and not is_added else None), (path if diff.new else None)


def _for_git(diff: FileDiff, old: str | None, new: str | None, hunks: list[Hunk]) -> str:
    lines = [f"diff --git a/{old or new} b/{new or old}"]
    if diff.move:
        lines += [f"{diff.move} from {old}", f"{diff.move} to {new}"]
    elif not old or not new:
        lines += [f"{'deleted' if old else 'new'} file mode 100644"]
    if hunks:
        lines += [f"--- a/{old}" if old else "--- /dev/null"]
        lines += [f"+++ b/{new}" if new else "+++ /dev/null"]
        lines += [line for hunk in hunks for line in (hunk.header, *hunk.lines)]
    return "\n".join(lines) + "\n"


def _mangling(hunk: Hunk, source: Path) -> str | None:
    """Why the hunk does not fit, if the text of one of its lines was spoilt on the way here."""
    if not source.is_file():
        return None
    known = set(source.read_text(errors="surrogateescape").split("\n"))
    spaced = {tuple(line.split()) for line in known}
    for line in (line[1:] for line in hunk.lines if line[0] in " -" and line[1:] not in known):
        if "\x1b" in line or "\r" in line:
            fault = "a colour code" if "\x1b" in line else "a carriage return"
        elif tuple(line.split()) in spaced:
            fault = "other white space than the source"
        elif not line.isascii() or not line.expandtabs().isprintable():
            fault = "a character that the source lacks there"
        else:
            return None
        return f"its line {line[:100]!a} has {fault}"
    return None


def _complaint(
    diff: FileDiff, old: str | None, new: str | None, stage: Path, hunks: list[Hunk], *options: str
) -> str:
    """Run 'git apply'. Returns why it failed, or nothing."""
    has_context = any(line[0] == " " for hunk in diff.hunks for line in hunk.lines)
    options += ("--whitespace=nowarn",) + (() if has_context else ("--unidiff-zero",))
    done = host.try_git(stage, "apply", *options, stdin=_for_git(diff, old, new, hunks))
    return done.stderr.strip().split("\n")[-1].split(": ")[-1] if done.returncode else ""


def _apply_file(diff: FileDiff, old: str | None, new: str | None, stage: Path, origin: str) -> None:
    if diff.binary:
        raise Error(f"{origin} has binary data for {new or old}. Remove that part.")
    if old == new and not diff.hunks:
        return  # a new mode
    complaint = partial(_complaint, diff, old, new, stage)
    if not (reason := complaint(diff.hunks)):
        return
    bad = bisect.bisect_left(
        range(len(diff.hunks)), True, key=lambda n: bool(complaint(diff.hunks[: n + 1], "--check"))
    )
    where = f"hunk {bad + 1} ({diff.hunks[bad].header}) of " if diff.hunks[bad:] else ""
    remedy = "Rebase it on the workspace's source."
    if not complaint(diff.hunks, "--check", "--reverse"):
        reason = "the source has that change already"
        remedy = "If it has all of the patch, give --skip-applied. Otherwise rebase it."
    elif where and old and (fault := _mangling(diff.hunks[bad], stage / old)):
        reason, remedy = fault, "If it was pasted, save it as a file instead. Otherwise rebase it."
    raise Error(
        f"{origin} does not apply at {where}{old or new}: "
        f"{reason.replace('patch does not apply', 'the source differs there')}. {remedy}"
    )


def _paths_elsewhere(diff: FileDiff, stage: Path, linux: Linux) -> tuple[str | None, str | None]:
    """As _paths()."""
    old, new = (path and linux.find(path) for path in (diff.old, diff.new))
    if not diff.move and old and new:
        old = new = old if linux.has(old) and not linux.has(new) else new
        is_added = not linux.has(old) and not (stage / old).exists()
        old = None if is_added and [hunk.start for hunk in diff.hunks] == [0] else old
    if (diff.move and not (old and new)) or not (old or new):
        return None, None
    return old, new


def _place(
    diff: FileDiff, stage: Path, origin: str, intake: Intake
) -> tuple[str | None, str | None] | None:
    """The old and the new path in the stage, or None for a diff that is passed over."""
    paths = _paths(diff, stage)
    outside = [path for path in (diff.new, diff.old) if path and not _in_scheduler(path, stage)]
    name = re.sub(r"^[ab]/", "", posixpath.normpath(outside[0] if outside else "/dev/null"))
    harmless = None if paths else _HARMLESS.search(name)
    # Directories of such names are also found deeper in Linux, and above it.
    linux = None if paths or (harmless and harmless.start() == 0) else intake.linux
    if linux:
        paths = _paths_elsewhere(diff, stage, linux)
        is_real = any(path and (not harmless or linux.has(path)) for path in paths)
        paths = paths if is_real and not is_harmless(paths[1] or paths[0] or "") else None
    if harmless and not paths:
        note(f"Skipped {harmless.group(1)} in {origin}: it is no part of a module.")
        return None
    if left_out := intake.without.intersection(paths or (name, name.partition("/")[2])):
        intake.left_out |= left_out
        return None
    if paths:
        if linux:
            linux.supply(paths[0] or paths[1] or "", stage)
        return paths
    where = f" in hunk 1 ({diff.hunks[0].header})" if diff.hunks else ""
    raise Error(
        f"{origin} changes {name}{where}, which is no source file that a module can replace. "
        f"Leave it out with --without {name}, or give paths as a/kernel/sched/FILE."
    )


def _apply_mail(files: list[FileDiff], stage: Path, origin: str, intake: Intake) -> bool:
    """Returns whether it changed the source. Each file that does not apply is reported."""
    failures, placed = [], []
    for diff in files:
        try:
            placed += [(diff, *paths)] if (paths := _place(diff, stage, origin, intake)) else []
        except Error as error:
            failures.append(str(error))

    if intake.skip_applied and placed and not failures:
        reverse = ("--check", "--reverse")
        if not any(_complaint(*part, stage, part[0].hunks, *reverse) for part in placed):
            intake.skipped.append(origin.rstrip(","))
            return False

    for diff, *_ in placed:
        try:
            # An earlier diff of the same patch may have made the file.
            old, new = _place(diff, stage, origin, intake) or (None, None)
            _apply_file(diff, old, new, stage, origin)
            intake.applied += [Applied(origin, file, diff.hunks) for file in {old, new} if file]
        except Error as error:
            failures.append(str(error))
    if failures:
        raise Error("\n".join(failures))
    return bool(placed)


@contextmanager
def _reading(origin: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(f"{origin} is damaged: {error}. Save or make it again.") from None


@dataclass(frozen=True)
class Patch:
    origin: str  # for messages
    subject: str
    files: list[FileDiff]


def _read(patch: Path) -> list[Patch]:
    with patch.open("rb") as file:
        data = file.read(MAX_PATCH_BYTES + 1)
    if len(data) > MAX_PATCH_BYTES:
        raise Error(f"{patch} is over {MAX_PATCH_BYTES >> 20} MiB. Give only the scheduler's part.")
    if data.startswith(_COMPRESSED):
        raise Error(f"{patch} is not a patch, but compressed data. Unpack it first.")

    with _reading(str(patch)):
        found = mails.split(data)
    patches = []
    for number, mail in enumerate(found, start=1):
        origin = f"{patch}, mail {number} ({mail.subject!r})," if len(found) > 1 else str(patch)
        with _reading(origin):
            if files := diffs.parse(mail.text):
                patches.append(Patch(origin, mail.subject, files))
    if not patches:
        raise Error(f"{patch} is not a patch. Make one with 'git diff' or 'diff -u'.")
    return patches


def _members(directory: Path, *suffixes: str) -> list[Path]:
    """By name. Emacs's locks and macOS's attribute files have the suffix of another file."""
    found = (path for path in sorted(directory.iterdir()) if path.suffix in suffixes)
    members = [path for path in found if not path.name.startswith((".#", "._"))]
    for complaint in filter(None, map(links.dangling, members)):
        raise Error(complaint)
    return members


def read(path: Path, series: str = "") -> list[Patch]:
    """The patches of a file or a directory, in their order.

    A directory in it that is named for the kernel's series, such as 6.1 or 7, has other patches.
    """
    if not path.is_dir():
        return _read(path)
    names = filter(None, (series, series.partition(".")[0]))
    own = next((path / name for name in names if (path / name).is_dir()), path)
    found = _members(own, ".patch", ".diff", ".mbox")
    # git format-patch names it so, and it has no diff.
    files = [file for file in found if not file.match("*0000-cover-letter.*")]
    if not files:
        raise Error(f"{own} has no *.patch file. Give --patch a file, or add one there.")
    return [patch for file in files for patch in _read(file)]


def _add_sources(directory: Path, stage: Path) -> None:
    """They are new in kernel/sched, and the directory's patches make use of them."""
    for source in _members(directory, ".c", ".h"):
        target = stage / SCHED / source.name
        if target.exists():
            raise Error(
                f"{directory} adds {source.name}, which this scheduler has already. "
                "Change an existing file with a patch."
            )
        shutil.copyfile(source, target)


def apply(path: Path, stage: Path, intake: Intake | None = None) -> list[str]:
    """Apply a file or a directory, and return the subjects. `stage` is spoilt on failure."""
    intake, subjects = intake or Intake(), []
    host.git(stage, "init", "-q")  # or git would apply patches to a repository further up
    patches = read(path, intake.series)
    if path.is_dir():
        _add_sources(path, stage)
    for patch in patches:
        if _apply_mail(patch.files, stage, patch.origin, intake) and patch.subject:
            subjects.append(patch.subject)
        intake.finished.append(patch.origin)
    return subjects
