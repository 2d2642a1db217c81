// SPDX-License-Identifier: GPL-2.0
/*
 * Compute again what the kernel has derived with the other scheduler's code:
 * the base slice, and the weights of tasks. Calls go through vmlinux, so they
 * reach whichever scheduler runs.
 */
#include <linux/delay.h>
#include <linux/sched/signal.h>

#include "internals.h"
#include "runtime.h"

#define FORK_MS		100

/* Else the operator has set it. */
static bool slice_is_derived;

/* When a CPU goes offline, Linux derives the slice while that CPU still counts. */
static unsigned int extra_cpus;

static unsigned int scaling_factor(unsigned int cpus)
{
	cpus = min(cpus, 8U);

	switch (sysctl_sched_tunable_scaling) {
	case SCHED_TUNABLESCALING_NONE:
		return 1;
	case SCHED_TUNABLESCALING_LINEAR:
		return cpus;
	default:
		return 1 + ilog2(cpus);
	}
}

/* Boot and CPU hotplug do it this way. The rest of that method is idempotent. */
static unsigned int derive_slice(void)
{
	unsigned int cpus;

	guard(cpus_read_lock)();
	guard(preempt)();
	guard(rq_lock_irqsave)(this_rq());

	update_rq_clock(this_rq());
	fair_sched_class.rq_online(this_rq());

	cpus = num_online_cpus();

	return mult_frac(READ_ONCE(sysctl_sched_base_slice), scaling_factor(cpus + extra_cpus),
			 scaling_factor(cpus));
}

/* Before a switch to or from this scheduler: is the slice what the running one would derive? */
void plugsched_derived_prepare(void)
{
	unsigned int slice = READ_ONCE(sysctl_sched_base_slice);

	extra_cpus = 0;
	slice_is_derived = derive_slice() == slice;
	if (!slice_is_derived && num_online_cpus() < num_possible_cpus()) {
		extra_cpus = 1;
		slice_is_derived = derive_slice() == slice;
	}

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
		WRITE_ONCE(sysctl_sched_base_slice, derive_slice());
	if (!plugsched_weighs_tasks)
		return;

	/* A child that was being forked has copied its parent's old weight, and was on no list. */
	reweigh_tasks();
	msleep(FORK_MS);
	reweigh_tasks();
}
