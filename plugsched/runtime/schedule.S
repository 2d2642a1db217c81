/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Join the module's upper half of __schedule() to vmlinux's lower half.
 *
 * The module's __schedule() does everything up to the stack switch. Its calls
 * to __switch_to_asm() and finish_task_switch() lead to the two helpers below,
 * so it returns with the rq lock held and interrupts off. The stub then builds
 * the frame that vmlinux's __schedule() would have, and jumps to its stack
 * switch. A task that sleeps there holds no address in the module.
 *
 * Preemption is off throughout, so the per-CPU variables cannot be overwritten,
 * and no task is ever stopped in here.
 */
#include <linux/linkage.h>
#include <asm/ibt.h>
#include <asm/percpu.h>
#include <asm/unwind_hints.h>

#include "frame.inc"

	.section .data..percpu, "aw"
	.balign	8
SYM_DATA_LOCAL(plugsched_prev, .quad 0)
SYM_DATA_LOCAL(plugsched_next, .quad 0)

	.text

SYM_FUNC_START(plugsched_record_switch)
	movq	%rdi, PER_CPU_VAR(plugsched_prev)
	movq	%rsi, PER_CPU_VAR(plugsched_next)
	RET
SYM_FUNC_END(plugsched_record_switch)

SYM_FUNC_START(plugsched_skip_finish)
	RET
SYM_FUNC_END(plugsched_skip_finish)

#ifdef REDIRECTS_SCHEDULE
/* The JMP at the start of vmlinux's __schedule() lands here. */
SYM_CODE_START(plugsched_schedule)
	UNWIND_HINT_FUNC
	ANNOTATE_NOENDBR
	call	plug.__schedule

	movq	PER_CPU_VAR(plugsched_next), %rsi
	testq	%rsi, %rsi
	jz	.Lno_switch

	movq	PER_CPU_VAR(plugsched_prev), %rdi
	movq	$0, PER_CPU_VAR(plugsched_next)
	BUILD_VMLINUX_FRAME
	JMP_TO_VMLINUX_SWITCH
	int3

.Lno_switch:
	RET
SYM_CODE_END(plugsched_schedule)
#endif
