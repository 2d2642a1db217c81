// SPDX-License-Identifier: GPL-2.0
/*
 * Compute again what the kernel has derived with the other scheduler's code:
 * the base slice, and the weights of tasks. Calls go through vmlinux, so they
 * reach whichever scheduler runs.
 */
#include <linux/sched/signal.h>

#include "internals.h"
#include "runtime.h"

/* Else the operator has set it. */
static bool slice_is_derived;

/* Boot and CPU hotplug do it this way. The rest of that method is idempotent. */
static unsigned int derive_slice(void)
{
	guard(cpus_read_lock)();
	guard(preempt)();
	guard(rq_lock_irqsave)(this_rq());

	update_rq_clock(this_rq());
	fair_sched_class.rq_online(this_rq());

	return READ_ONCE(sysctl_sched_base_slice);
}

/* Before a switch to or from this scheduler: is the slice what the running one would derive? */
void plugsched_derived_prepare(void)
{
	unsigned int slice = READ_ONCE(sysctl_sched_base_slice);

	slice_is_derived = derive_slice() == slice;
	WRITE_ONCE(sysctl_sched_base_slice, slice);
}

static void reweigh_tasks(void)
{
	struct task_struct *g, *p;

	guard(rcu)();

	for_each_process_thread(g, p) {
		struct rq_flags rf;
		struct rq *rq = task_rq_lock(p, &rf);

		update_rq_clock(rq);
		set_load_weight(p, true);
		task_rq_unlock(rq, p, &rf);
	}
}

/* After a switch to or from this scheduler. */
void plugsched_derived_update(void)
{
	if (slice_is_derived)
		derive_slice();
	if (plugsched_weighs_tasks)
		reweigh_tasks();
}
