/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_SCHED_CORE_PROTECT_H
#define _KERNEL_SCHED_CORE_PROTECT_H

#include <linux/sched/core_protect.h>

#define CORE_PROTECT_WAYS	(CORE_PROTECT_SYSCALL | CORE_PROTECT_IRQ | CORE_PROTECT_KVM)
#define CORE_PROTECT_STRICT	BIT(3)
#define CORE_PROTECT_AUTO	BIT(4)	/* a setting, but never a mode in force */

void __core_protect_idle(bool idle);

static __always_inline void core_protect_idle_enter(void)
{
	if (core_protect_enabled())
		__core_protect_idle(true);
}

static __always_inline void core_protect_idle_exit(void)
{
	if (core_protect_enabled())
		__core_protect_idle(false);
}

#ifdef CONFIG_SCHED_CORE_KERNEL_PROTECTION
void core_protect_set_needed(bool needed);
#else
static inline void core_protect_set_needed(bool needed) { }
#endif

#endif /* _KERNEL_SCHED_CORE_PROTECT_H */
