# SPDX-License-Identifier: GPL-2.0
"""Carry a workspace's commits and edits over to the workspace of another kernel."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from plugsched.author import workspace as workspaces
from plugsched.author.workspace import Workspace
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.base.host import git

# The author and subject of a commit by 'init' or 'add', which holds the old kernel's files.
_KERNELS_OWN = re.compile(r"schedkit@example\.invalid .+ of Linux \S+")
_UNCOMMITTED = "Edits that were not committed"


@dataclass(frozen=True)
class Edits:
    workspace: Workspace
    head: str
    commits: list[str]  # the user's own, oldest first
    added: list[str]  # the files that 'plugsched add' has taken in
    edited: list[str]  # since the last commit; also those that are new or gone


def _names(listing: str) -> list[str]:
    return [name for name in listing.split("\0") if name]


def _files_of(old: Workspace, commit: str) -> list[str]:
    return _names(git(old.root, "show", "-z", "--name-only", "--format=", commit))


def _require_unamended(old: Workspace, commit: str, pristine: Path) -> None:
    """A commit of the kernel's own files is left behind, and with it any edit in there."""
    for name in _files_of(old, commit):
        original = pristine / name
        blob = original.is_file() and git(old.root, "hash-object", "--no-filters", original)
        if blob != host.try_git(old.root, "rev-parse", f"{commit}:{name}").stdout:
            raise Error(
                f"Commit {commit[:12]} of {old.root} should have only the kernel's own files, "
                f"but has an edit to {name}. Move that into a commit of its own."
            )


def read(root: Path, new: Path) -> Edits:
    """Refuses before anything is fetched for `new`. It writes nothing, not even git's index."""
    old = workspaces.read_record(root)
    if new.resolve().is_relative_to(old.root):
        raise Error(f"{new} lies inside {root}. Choose a directory beside it.")
    if not (old.root / ".git").exists():
        raise Error(f"{root} has lost its git history. Bring your edit with 'diff -u' and --patch.")
    pending = ("rebase-merge", "rebase-apply", "sequencer", "MERGE_HEAD", "CHERRY_PICK_HEAD")
    if git(old.root, "ls-files", "-u") or any((old.root / ".git" / n).exists() for n in pending):
        raise Error(f"git is in the middle of something in {root}. Finish or abort that first.")
    if git(old.root, "rev-list", "--merges", "HEAD"):
        raise Error(f"{root} has merge commits. Make its history linear with 'git rebase' first.")

    commits, added = [], []
    first, *history = _names(git(old.root, "log", "-z", "--reverse", "--format=%H %ae %s"))
    _require_unamended(old, first.split()[0], old.baseline)
    for commit, description in (line.split(" ", 1) for line in history):
        if _KERNELS_OWN.fullmatch(description):
            added += (files := _files_of(old, commit))
            with host.scratch() as pristine:
                with suppress(Error):  # the old source may be gone
                    for name in filter(old.linux.has, files):
                        old.linux.supply(name, pristine)
                if any(pristine.iterdir()):
                    _require_unamended(old, commit, pristine)
        else:
            commits.append(commit)
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
    status = git(old.root, "--no-optional-locks", "status", *options)
    head = git(old.root, "rev-parse", "HEAD").strip()
    return Edits(old, head, commits, added, [entry[3:] for entry in _names(status)])


def _copied_by_hand(edits: Edits, new: Workspace) -> list[str]:
    """Files of Linux that are in the old workspace, and that git does not know there."""
    tracked = set(_names(git(edits.workspace.root, "ls-tree", "-rz", "--name-only", edits.head)))
    is_home = new.target.profile.scope.is_home
    outside = [name for name in edits.edited if name not in tracked and not is_home(name)]
    with suppress(Error):  # the old source may be gone, and git then sees two new files
        return [name for name in outside if "/" in name and edits.workspace.linux.has(name)]
    return []


def _commit_the_rest(edits: Edits, copied: list[str], root: Path) -> str:
    """In `root`, on top of the old head. Returns that commit."""
    branch, old = git(root, "branch", "--show-current").strip(), edits.workspace
    git(root, "checkout", "-q", "--detach", edits.head)
    for name in copied:
        old.linux.supply(name, root)
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", "The files before those edits")
    for name in edits.edited:
        (root / name).unlink(missing_ok=True)
        if (old.root / name).is_symlink() or (old.root / name).is_file():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(old.root / name, root / name, follow_symlinks=False)
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", _UNCOMMITTED)
    commit = git(root, "rev-parse", "HEAD").strip()
    git(root, "checkout", "-q", branch)
    return commit


def replay(edits: Edits, new: Workspace) -> str:
    """Returns what it did. After a conflict, `new` is as 'git cherry-pick' leaves it."""
    copied, root = _copied_by_hand(edits, new), new.root
    git(root, "fetch", "-q", "--no-tags", edits.workspace.root, "HEAD")
    rest = [_commit_the_rest(edits, copied, root)] if edits.edited else []
    wanted = dict.fromkeys((*edits.added, *copied))
    if files := [name for name in wanted if new.linux.has(name) and not (root / name).exists()]:
        new.add(files)
    if not edits.commits and not rest:
        return f"{edits.workspace.root} has no edits to bring."

    options = ("--keep-redundant-commits", "--allow-empty-message")
    done = host.try_git(root, "cherry-pick", *options, *edits.commits, *rest)
    if done.returncode:
        conflicts = _names(git(root, "diff", "-z", "--name-only", "--diff-filter=U"))
        raise Error(
            f"The workspace is made, but the edits conflict in {', '.join(conflicts) or 'it'}. "
            f"Resolve that in {root}, 'git add' the files, and run 'git cherry-pick --continue'."
            + ("" if conflicts else f"\n{host.tail(done.stderr)}")
        )
    if rest:
        git(root, "reset", "-q", "HEAD^")
    count = len(edits.commits)
    return f"Brought {count} commit{'s' * (count != 1)}{' and the edits since' * bool(rest)}."
