/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _ASM_X86_CORE_PROTECT_H
#define _ASM_X86_CORE_PROTECT_H

#include <linux/cpufeature.h>
#include <linux/processor.h>

#include <asm/nospec-branch.h>

/* Can one thread of this CPU sample what its sibling loads or stores? */
static inline bool arch_core_leaks(void)
{
	return boot_cpu_has_bug(X86_BUG_L1TF) ||
	       boot_cpu_has_bug(X86_BUG_MDS) ||
	       boot_cpu_has_bug(X86_BUG_TAA) ||
	       boot_cpu_has_bug(X86_BUG_MMIO_STALE_DATA) ||
	       boot_cpu_has_bug(X86_BUG_MMIO_UNKNOWN) ||
	       boot_cpu_has_bug(X86_BUG_TSA) ||
	       (boot_cpu_has_bug(X86_BUG_GDS) && !gds_ucode_mitigated());
}

/*
 * Clear the CPU's buffers if any mitigation does so on the way to user or guest
 * mode, and return whether one does. Idle is not covered by those on most CPUs:
 * update_mds_branch_idle() assumes that a sibling can sample the kernel anyway.
 */
static inline bool arch_core_clear_buffers(void)
{
	if (!boot_cpu_has(X86_FEATURE_CLEAR_CPU_BUF) &&
	    !boot_cpu_has(X86_FEATURE_CLEAR_CPU_BUF_VM) &&
	    !static_key_enabled(&mmio_stale_data_clear))
		return false;

	x86_clear_cpu_buffers();

	return true;
}

#endif /* _ASM_X86_CORE_PROTECT_H */
