# SPDX-License-Identifier: GPL-2.0
"""Prove on vmlinux's own bytes that, after the switch, nothing leads into retired code.

The plan rests on relocations in kernel/sched's objects. This check shares nothing with it but
the list of retired functions, and it covers the whole kernel.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from plugsched.analysis.boundary import SCHEDULE
from plugsched.analysis.plan import Plan
from plugsched.analysis.verify import unshifted
from plugsched.base import elf
from plugsched.base.errors import Error
from plugsched.kernel.vmlinux import Vmlinux
from plugsched.objects.atoms import Atom


@dataclass(frozen=True)
class Body:
    """A function of vmlinux, or its cold part, that must not run while the module does."""

    atom: Atom
    place: elf.Symbol
    jump: int | None  # the offset of the JMP, if it gets one
    changed: bool
    split: bool  # only its upper half is retired
    known: int  # how many of its bytes lie where they do in the atom

    @property
    def end(self) -> int:
        return self.place.value + self.place.size

    def traps(self) -> Iterator[tuple[int, int]]:
        """The address and size of each stretch that neither runs nor is patched by the kernel."""
        if self.split:
            return
        atom = self.atom
        spared = atom.jump_labels()
        spared += [
            (at, atom.arch.jump_size) for at in (*atom.static_calls(), *atom.noted("__mcount_loc"))
        ]
        spared += [(at, 1) for at in atom.noted(atom.arch.rewritten_prefixes)]
        at = atom.start + (0 if self.jump is None else self.jump + atom.arch.jump_size)
        end = atom.start + self.known
        for start, size in sorted([*(site for site in spared if site[0] < end), (end, 0)]):
            if start > at:
                yield self.place.value + at - atom.start, start - at
            at = max(at, start + size)


def retired_bodies(plan: Plan) -> list[Body]:
    """In address order."""
    boundary, kernel = plan.boundary, plan.boundary.kernel
    bodies = []
    for key in plan.retired:
        function = kernel.program.functions[key]
        changed = key in plan.changed or key in plan.removed
        for part in filter(kernel.places.__contains__, function.parts()):
            has_jump = key in plan.redirected and part is function
            jump = boundary.entries[key].offset if has_jump else None
            known = unshifted(kernel, part)
            bodies.append(Body(part, kernel.places[part], jump, changed, key == SCHEDULE, known))
    return sorted(bodies, key=lambda body: body.place.value)


def _is_instruction(vmlinux: Vmlinux, site: int, target: int) -> bool:
    """Whether the bytes at `site` really are a branch, and not part of another instruction."""
    function = vmlinux.function_at(site)
    code = vmlinux.arch.instructions(vmlinux.content(function), function.value)
    return any(i.offset <= site < i.end and i.target == target for i in code)


def check(vmlinux: Vmlinux, bodies: list[Body]) -> None:
    if not bodies:
        return
    starts = [body.place.value for body in bodies]

    def body_at(address: int) -> Body | None:
        body = bodies[bisect_right(starts, address) - 1]
        return body if body.place.value <= address < body.end else None

    leaks = [
        f"{vmlinux.function_at(site).name}() branches into {body.place.name}()"
        for site, target in vmlinux.branches
        if starts[0] <= target < bodies[-1].end
        and (body := body_at(target))
        and (body.jump is None or target != body.place.value)
        and not body_at(site)
        and _is_instruction(vmlinux, site, target)
    ]
    leaks += [
        f"vmlinux stores the address of {body.place.name}()"
        for body in bodies
        if body.jump is None and vmlinux.is_stored(body.place.value)
    ]
    if leaks:
        raise Error(
            "Replaced code could still run after the switch. Keep these functions and their "
            "signatures:\n  " + "\n  ".join(sorted(set(leaks)))
        )
