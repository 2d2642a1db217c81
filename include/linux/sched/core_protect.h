/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Hooks that keep untrusted tasks from running beside the kernel on an SMT
 * core. See kernel/sched/core_protect.c.
 */
#ifndef _LINUX_SCHED_CORE_PROTECT_H
#define _LINUX_SCHED_CORE_PROTECT_H

#include <linux/bits.h>
#include <linux/jump_label.h>
#include <linux/types.h>

/* The ways into the kernel, each of which can be protected by itself. */
#define CORE_PROTECT_SYSCALL	BIT(0)	/* and all other work in task context */
#define CORE_PROTECT_IRQ	BIT(1)	/* and exceptions */
#define CORE_PROTECT_KVM	BIT(2)

/* Call these with interrupts off, and only if core_protect_enabled(). */
void __core_protect_enter(unsigned int way);
void __core_protect_irq_enter(void);
void __core_protect_irq_exit(void);
bool core_protect_try_leave(bool guest);
bool core_protect_leave(bool guest, unsigned long work);
bool core_protect_sibling_entered(void);

bool __core_protect_paused(int cpu);
bool __core_protect_holds_sibling(int cpu);

#ifdef CONFIG_SCHED_CORE_KERNEL_PROTECTION
DECLARE_STATIC_KEY_FALSE(core_protect_key);

static __always_inline bool core_protect_enabled(void)
{
	return static_branch_unlikely(&core_protect_key);
}
#else
static __always_inline bool core_protect_enabled(void)
{
	return false;
}
#endif

/* This CPU has come from user or guest mode, or has put off going there. */
static __always_inline void core_protect_enter(unsigned int way)
{
	if (core_protect_enabled())
		__core_protect_enter(way);
}

/* An interrupt or exception has hit kernel code that had interrupts on. */
static __always_inline void core_protect_irq_enter(void)
{
	if (core_protect_enabled())
		__core_protect_irq_enter();
}

static __always_inline void core_protect_irq_exit(void)
{
	if (core_protect_enabled())
		__core_protect_irq_exit();
}

/* Is the task on @cpu paused? Spinning until it gets on may be what stops it. */
static __always_inline bool core_protect_paused(int cpu)
{
	return core_protect_enabled() && __core_protect_paused(cpu);
}

static __always_inline bool core_protect_holds_sibling(int cpu)
{
	return core_protect_enabled() && __core_protect_holds_sibling(cpu);
}

#endif /* _LINUX_SCHED_CORE_PROTECT_H */
