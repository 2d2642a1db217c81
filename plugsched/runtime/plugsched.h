/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a scheduler may define and call, after #include <plugsched.h>.
 *
 * The three hooks run in process context and may sleep. They run for every
 * switch, not once for each load, and never two at a time.
 */
#ifndef _PLUGSCHED_H
#define _PLUGSCHED_H

#include <linux/types.h>

struct task_group;
struct task_struct;

/*
 * Before the switch to this scheduler, while the previous one still runs.
 * Allocate here. A negative errno refuses the switch.
 */
int plugsched_setup(void);

/*
 * After the switch, and after the previous scheduler's teardown. Register
 * sysctls and other names here, which that scheduler may have held.
 */
void plugsched_started(void);

/*
 * After this scheduler has stopped, or when the switch failed after a
 * successful setup. Undo both hooks above, and cancel timers and work items.
 * An rcu_barrier() follows.
 */
void plugsched_teardown(void);

#define PLUGSCHED_MAX_STATE	4096

/*
 * From plugsched_setup(), once each: give every task, or every task group, now
 * and later, @size zeroed bytes. They are freed with their owner, or after
 * plugsched_teardown(). Return 0 or a negative errno.
 */
int plugsched_attach_to_tasks(size_t size);
int plugsched_attach_to_groups(size_t size);

/*
 * Look those bytes up, in any context. The result is NULL for an owner that is
 * still being created, was already dying at setup, or found no free memory.
 */
void *plugsched_task_state(const struct task_struct *p);
void *plugsched_group_state(const struct task_group *tg);

#endif /* _PLUGSCHED_H */
