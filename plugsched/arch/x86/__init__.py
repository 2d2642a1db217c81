# SPDX-License-Identifier: GPL-2.0
"""x86-64, as interface.Architecture describes it."""

from plugsched.arch.x86 import code
from plugsched.arch.x86 import frame as frames
from plugsched.base.elf import EM_X86_64


class X86:
    machine = EM_X86_64

    pointer = code.R_64
    word = code.R_32
    operand_bias = 4
    call_operand = 1

    jump_size = code.JMP_SIZE
    landing_pad = code.ENDBR
    trap = code.INT3
    no_call = code.NOP5

    stack_switch = frames.SWITCH
    alternatives = ".altinstructions"
    replacements = ".altinstr_replacement"
    fragments = ".altinstr_"
    rewritten_prefixes = ".smp_locks"
    sealed = ".ibt_endbr_seal"

    width = staticmethod(code.width)
    is_relative = staticmethod(code.is_relative)
    is_branch = staticmethod(code.is_branch)
    jump_label_size = staticmethod(code.jump_label_size)
    instructions = staticmethod(code.instructions)
    same_code = staticmethod(code.same_code)
    branches = staticmethod(code.branches)
    loads = staticmethod(code.loads)
    lower_half_problem = staticmethod(frames.lower_half_problem)
    frame = staticmethod(frames.decode)
