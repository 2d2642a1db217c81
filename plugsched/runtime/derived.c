// SPDX-License-Identifier: GPL-2.0
/*
 * Compute again what the kernel has derived with the other scheduler's code:
 * the time slices, the real-time bandwidth and the weights of tasks. Calls go
 * through vmlinux, so they reach whichever scheduler runs.
 */
#include <linux/delay.h>
#include <linux/sched/signal.h>

#include "internals.h"
#include "runtime.h"

#define FORK_MS		100

static unsigned int * const slices[] = COMPAT_SLICES;

/* Else the operator has set it. */
static bool is_derived[ARRAY_SIZE(slices)];

/* When a CPU goes offline, Linux derives the slices while that CPU still counts. */
static unsigned int extra_cpus;

static u64 rt_period_before, rt_runtime_before;

struct plugsched_slices plugsched_slices_get(void)
{
	struct plugsched_slices values = { };
	unsigned int i;

	BUILD_BUG_ON(ARRAY_SIZE(slices) > ARRAY_SIZE(values.ns));

	for (i = 0; i < ARRAY_SIZE(slices); i++)
		values.ns[i] = READ_ONCE(*slices[i]);

	return values;
}

void plugsched_slices_set(struct plugsched_slices values)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(slices); i++)
		WRITE_ONCE(*slices[i], values.ns[i]);
}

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
static struct plugsched_slices derive_slices(void)
{
	struct plugsched_slices values;
	unsigned int i, cpus;

	guard(online_cpus)();
	guard(preempt)();
	guard(rq_lock_irqsave)(this_rq());

	update_rq_clock(this_rq());
	fair_sched_class.rq_online(this_rq());

	cpus = num_online_cpus();
	values = plugsched_slices_get();
	for (i = 0; i < ARRAY_SIZE(slices); i++)
		values.ns[i] = mult_frac(values.ns[i], scaling_factor(cpus + extra_cpus),
					 scaling_factor(cpus));

	return values;
}

/* Returns whether any of @live is. */
static bool note_derived(const struct plugsched_slices *live)
{
	struct plugsched_slices derived = derive_slices();
	unsigned int i;
	bool any = false;

	for (i = 0; i < ARRAY_SIZE(slices); i++) {
		is_derived[i] = derived.ns[i] == live->ns[i];
		any |= is_derived[i];
	}

	return any;
}

/* Before a switch to or from this scheduler: which slices are what the running one would derive? */
void plugsched_derived_prepare(void)
{
	struct plugsched_slices live = plugsched_slices_get();

	rt_period_before = global_rt_period();
	rt_runtime_before = global_rt_runtime();

	extra_cpus = 0;
	if (!note_derived(&live) && num_online_cpus() < num_possible_cpus()) {
		extra_cpus = 1;
		note_derived(&live);
	}

	plugsched_slices_set(live);
}

static void update_slices(void)
{
	struct plugsched_slices live = plugsched_slices_get(), derived;
	unsigned int i;

	/* Deriving resets them for a moment. */
	if (!memchr_inv(is_derived, 0, sizeof(is_derived)))
		return;

	derived = derive_slices();
	for (i = 0; i < ARRAY_SIZE(slices); i++) {
		if (is_derived[i])
			live.ns[i] = derived.ns[i];
	}

	plugsched_slices_set(live);
}

/* As if the operator had written the new limit to its sysctl. */
static void update_rt_bandwidth(void)
{
	struct ctl_table table = { .data = &sysctl_sched_rt_runtime, .maxlen = sizeof(int) };
	loff_t position = 0;
	char text[16];
	size_t size;

	if (global_rt_period() == rt_period_before && global_rt_runtime() == rt_runtime_before)
		return;

	size = scnprintf(text, sizeof(text), "%d", READ_ONCE(sysctl_sched_rt_runtime));
	if (IS_ENABLED(CONFIG_SYSCTL) && sched_rt_handler(&table, 1, text, &size, &position))
		pr_warn("deadline tasks have more than the new real-time limit; the old one holds\n");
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
	update_slices();
	update_rt_bandwidth();
	if (!plugsched_weighs_tasks)
		return;

	/* A child that was being forked has copied its parent's old weight, and was on no list. */
	reweigh_tasks();
	msleep(FORK_MS);
	reweigh_tasks();
}
