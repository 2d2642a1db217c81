# SPDX-License-Identifier: GPL-2.0
"""Move the series between the repository, a Linux git tree and mailable patches."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.base.host import git

from . import patches
from .linux import Linux
from .patches import Patch

BASE = "schedkit-base"  # the tag of unpatched Linux
STORED_CONTEXT = 2  # lines; more would make stable releases conflict more often


def _commit_base(tree: Path) -> None:
    git(tree, "init", "-q", "-b", "series")
    git(tree, "-c", "core.looseCompression=1", "add", "-Af")
    git(tree, "-c", "gc.auto=0", "commit", "-q", "--allow-empty", "-m", "Unpatched Linux")
    git(tree, "tag", BASE)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def _commit_series(root: Path, tree: Path) -> None:
    for patch in patches.load(root):
        if patch.diff:
            git(
                tree,
                "apply",
                "--index",
                stdin=patch.diff,
                failure=f"{patch.name} does not apply. Set LINUX to an unpatched 6.12.y release "
                "that Documentation/series.rst lists as supported.",
            )
        for path in patch.new_files:
            _copy(patches.stored_at(root, path), tree / path)
            git(tree, "add", "-f", path)
        git(
            tree,
            "-c",
            "gc.auto=0",
            "commit",
            "-q",
            "--cleanup=whitespace",
            "-F",
            "-",
            stdin=patch.message,
        )


@contextmanager
def touched_files(root: Path, linux: Linux) -> Iterator[Path]:
    """A short-lived git tree of the series that holds only the files it touches."""
    with host.scratch() as tree:
        for path in {path for patch in patches.load(root) for path in patch.edited_files}:
            if (linux.pristine / path).exists():
                _copy(linux.pristine / path, tree / path)
        _commit_base(tree)
        _commit_series(root, tree)
        yield tree


def _record_sync(root: Path, tree: Path) -> None:
    git(tree, "config", "schedkit.head", git(tree, "rev-parse", "HEAD").strip())
    git(tree, "config", "schedkit.series", patches.fingerprint(root))


def _require_committed(tree: Path) -> None:
    if git(tree, "status", "--porcelain") or (tree / ".git/rebase-merge").exists():
        raise Error(f"{tree} has uncommitted work or a rebase under way. Finish or discard it.")


def apply(root: Path, linux: Linux, tree: Path) -> None:
    """Make `tree` a git tree of Linux with one commit a patch."""

    def create(new: Path) -> None:
        with host.step("Importing Linux into git, once"):
            linux.copy_to(new)
            # Debian's source has git ignore everything, which would hide new files.
            if (ignore := new / ".gitignore").exists():
                ignore.write_text(re.sub(r"^/\*$", "", ignore.read_text(), flags=re.MULTILINE))
            _commit_base(new)
            _record_sync(root, new)

    with touched_files(root, linux):  # find out first whether it applies
        host.cached(tree, create)
    _require_committed(tree)
    synced = git(tree, "config", "schedkit.head").strip()
    if git(tree, "rev-parse", "HEAD").strip() != synced:
        raise Error(
            f"{tree} has commits that are not in the series. Keep them with 'make refresh', "
            f"or drop them there with 'git reset --hard {synced[:12]}'."
        )
    git(tree, "reset", "-q", "--hard", BASE)
    _commit_series(root, tree)
    _record_sync(root, tree)


def trim_context(diff: str) -> str:
    """Drop the context ahead of a hunk that begins by removing a line, which anchors it enough."""

    def trim(hunk: re.Match[str]) -> str:
        old, old_count, new, new_count = map(int, hunk.group(1, 2, 3, 4))
        cut = hunk.group(6).count("\n")
        return f"@@ -{old + cut},{old_count - cut} +{new + cut},{new_count - cut} @@{hunk.group(5)}"

    pattern = r"^@@ -(\d+),(\d+) \+(\d+),(\d+) @@(.*\n)((?: .*\n)+)(?=-)"
    return re.sub(pattern, trim, diff, flags=re.MULTILINE)


def _read_commit(tree: Path, commit: str, owners: dict[str, Patch]) -> Patch:
    def diff(*options: str) -> str:
        return git(tree, "diff", "--no-renames", f"{commit}^", commit, *options)

    subject, body = git(tree, "log", "-1", "--format=%s%n%b", commit).split("\n", 1)
    body = re.sub(r"^Signed-off-by:.*\n?", "", body, flags=re.MULTILINE).strip()
    if "---" in body.splitlines():
        raise Error(f"'{subject}' has a line '---', where git am would cut it. Reword it.")
    hunks = re.sub(r"^index .*\n", "", diff(f"-U{STORED_CONTEXT}", "--diff-filter=a"), flags=re.M)
    patch = Patch(
        subject, body, tuple(diff("--name-only", "--diff-filter=A").split()), trim_context(hunks)
    )
    for path in patch.edited_files:
        if path in owners:
            raise Error(
                f"'{subject}' edits {path}, which belongs to '{owners[path].subject}'. "
                "Fold the edit into that commit with 'git commit --fixup' and 'git rebase -i'."
            )
    return patch


def refresh(root: Path, tree: Path) -> None:
    """Write the commits of `tree` back to the repository."""
    if not tree.exists():
        raise Error("There is no Linux tree to refresh from. Run 'make apply' first.")
    _require_committed(tree)
    if git(tree, "config", "schedkit.series").strip() != patches.fingerprint(root):
        raise Error(
            "The series changed in the checkout after 'make apply', and a refresh would undo "
            f"that. Put your commits in {tree} on another branch, reset the branch 'series' to "
            "$(git config schedkit.head), run 'make apply', and cherry-pick them."
        )
    series: list[Patch] = []
    owners: dict[str, Patch] = {}
    for commit in git(tree, "rev-list", "--reverse", f"{BASE}..HEAD").split():
        series.append(_read_commit(tree, commit, owners))
        owners |= dict.fromkeys(series[-1].new_files, series[-1])
    patches.store(root, series, {path: tree / path for path in owners})
    _record_sync(root, tree)


def user_identity(root: Path) -> str:
    failure = "SIGNOFF needs your name: set user.name and user.email with 'git config'."
    name, email = (
        host.run("git", "config", key, cwd=root, failure=failure).strip()
        for key in ("user.name", "user.email")
    )
    return f"{name} <{email}>"


def export(root: Path, linux: Linux, target: Path, signoff: str | None = None) -> list[Path]:
    """Fill `target` with whole patches, a cover letter and a quilt series file."""
    with touched_files(root, linux) as tree, host.scratch() as work:
        if signoff:
            _sign_off(tree, signoff)
        # format-patch takes the cover letter's text from the branch description.
        description = (root / patches.PATCHES / "cover-letter").read_text()
        git(tree, "config", "branch.series.description", description)
        git(
            tree,
            "format-patch",
            "-q",
            "--cover-letter",
            "--cover-from-description=subject",
            "--zero-commit",
            "--no-signature",
            "-o",
            work,
            f"{BASE}..series",
        )
        cover, *names = sorted(path.name for path in work.iterdir())
        # Not *.patch, because 'git am *.patch' would stop at a mail without a diff.
        text = (work / cover).read_text()
        (work / cover).unlink()
        if signoff:
            text = re.sub(r"^From: .*", lambda _: f"From: {signoff}", text, count=1, flags=re.M)
        (work / "0000-cover-letter.txt").write_text(text)
        (work / "series").write_text("".join(f"{name}\n" for name in names))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(work, target)
    target.chmod(0o755)
    return [target / name for name in names]


def _sign_off(tree: Path, identity: str) -> None:
    commits = git(tree, "rev-list", "--reverse", f"{BASE}..HEAD").split()
    git(tree, "reset", "-q", "--hard", BASE)
    for commit in commits:
        git(tree, "cherry-pick", commit)
        git(
            tree,
            "commit",
            "-q",
            "--amend",
            "--no-edit",
            f"--author={identity}",
            f"--trailer=Signed-off-by: {identity}",
        )
