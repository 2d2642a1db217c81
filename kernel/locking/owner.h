/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_LOCKING_OWNER_H
#define _KERNEL_LOCKING_OWNER_H

#include <linux/sched.h>
#include <linux/sched/core_protect.h>

#ifdef CONFIG_SMP
/* Is a lock's @owner getting on, so that it may release the lock soon? */
static inline bool owner_is_running(struct task_struct *owner)
{
	return owner_on_cpu(owner) && !core_protect_paused(task_cpu(owner));
}
#endif

#endif /* _KERNEL_LOCKING_OWNER_H */
