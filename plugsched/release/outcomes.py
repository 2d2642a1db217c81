# SPDX-License-Identifier: GPL-2.0
"""What has become of each patch, and of each kernel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from plugsched.analysis.plan import Effect
from plugsched.base.errors import Error, NoEffect, Refusal
from plugsched.edit.origins import Applied
from plugsched.edit.patching import Intake, Patch

APPLIED, THERE, NOT_COMPILED = "applied", "already there", "not compiled"
REFUSED, NOT_TRIED = "refused", "not tried"
BUILT, UNNEEDED, FAILED = "built", "unneeded", "failed"


@dataclass(frozen=True)
class OfPatch:
    patch: str  # its file, and its place in an mbox
    subject: str
    result: str
    reason: str = ""


@dataclass
class OfKernel:
    """Paths count from the release's directory."""

    given: str
    result: str = FAILED
    reason: str = ""
    release: str | None = None
    kernel_build_id: str | None = None
    patches: list[OfPatch] = field(default_factory=list)
    module: str | None = None
    module_build_id: str | None = None
    sha256: str | None = None
    tested: bool = False
    packages: list[str] = field(default_factory=list)
    log: str = ""


def _has_effect(parts: Iterable[Applied], effect: Effect) -> bool:
    """By the text of its lines, as later patches move them. A doubt counts as an effect."""
    seen: set[frozenset[bool]] = set()
    for part in parts:
        known = effect.lines.get(part.file)
        if known is None or not part.hunks:  # as for Kconfig, or a change that is undone later
            return True
        for text in {line[1:].strip() for h in part.hunks for line in h.lines if line[0] in "+-"}:
            seen.add(frozenset(works for works in (True, False) if (text, works) in known))
    return {True} in seen or ({True, False} in seen and {False} not in seen)


def _of_patch(patch: Patch, intake: Intake, ending: Effect | Error) -> tuple[str, str]:
    name = patch.origin.rstrip(",")
    if name in intake.skipped:
        return THERE, ""
    if patch.origin not in intake.finished:
        is_named = f"{patch.origin} " in str(ending)
        return (REFUSED, str(ending)) if is_named else (NOT_TRIED, "")

    parts = [part for part in intake.applied if part.patch == patch.origin]
    if isinstance(ending, Refusal):
        ends = (f"{name}, hunk ", f"{name};", f"{name}]")
        own = [text for text in ending.problems if any(end in text for end in ends)]
        return (REFUSED, "\n".join(own)) if own else (APPLIED, "")
    if isinstance(ending, NoEffect) or not parts:
        return NOT_COMPILED, ""
    is_idle = isinstance(ending, Effect) and not _has_effect(parts, ending)
    return NOT_COMPILED if is_idle else APPLIED, ""


def of_patches(patches: Sequence[Patch], intake: Intake, ending: Effect | Error) -> list[OfPatch]:
    """`ending` is the effect of the module that was built, or why there is none."""
    return [
        OfPatch(p.origin.rstrip(","), p.subject, *_of_patch(p, intake, ending)) for p in patches
    ]
