// SPDX-License-Identifier: GPL-2.0
/*
 * The core_sched lines of cpu.stat. Like a tag, they belong to the cgroup, so
 * that on v2 they exist without the cpu controller and survive its removal.
 *
 * A time is added to the task's cgroup and to each ancestor, the root included.
 * Each counter has one writer at a time, which has interrupts off: the CPU
 * itself, or for the solo times whoever holds that CPU's rq lock.
 */
#include <linux/sched/core_stat.h>
#include <linux/seq_file.h>

#include "cgroup-internal.h"

static_assert(sizeof_field(struct cgroup_rstat_cpu, core_stats) == NR_CORE_STATS * sizeof(u64));

static const char * const core_stat_names[NR_CORE_STATS] = {
	[CORE_STAT_FORCE_IDLE]		= "force_idle",
	[CORE_STAT_PAUSED]		= "paused",
	[CORE_STAT_SOLO_COST]		= "solo_cost",
	[CORE_STAT_SOLO_STALL]		= "solo_stall",
	[CORE_STAT_SOLO_PRIORITY]	= "solo_priority",
};

static bool core_stat_is_kept(struct cgroup *cgrp, enum core_stat stat)
{
	if (stat == CORE_STAT_FORCE_IDLE)
		return !cgroup_on_dfl(cgrp);

	return IS_ENABLED(CONFIG_SCHED_CORE_KERNEL_PROTECTION);
}

static void core_stat_add(struct cgroup *cgrp, int cpu, enum core_stat stat, u64 time)
{
	if (!core_stat_is_kept(cgrp, stat))
		return;

	for (; cgrp; cgrp = cgroup_parent(cgrp)) {
		u64 *sum = &per_cpu_ptr(cgrp->rstat_cpu, cpu)->core_stats[stat];

		WRITE_ONCE(*sum, *sum + time);
	}
}

void cgroup_core_stat_add(struct task_struct *p, int cpu, enum core_stat stat, u64 time)
{
	struct cgroup_subsys_state *css;
	struct css_set *cset;

	lockdep_assert_irqs_disabled();

	guard(rcu)();

	cset = task_css_set(p);
	core_stat_add(cset->dfl_cgrp, cpu, stat, time);

	/* A hierarchy that loses its controllers is freed, so leave out tasks in its root. */
	css = cset->subsys[cpu_cgrp_id];
	if (css->parent && !cgroup_on_dfl(css->cgroup))
		core_stat_add(css->cgroup, cpu, stat, time);
}

void cgroup_core_stat_show(struct seq_file *seq, struct cgroup *cgrp)
{
	/* The root of v1 lacks its own tasks' times, and the root of v2 has all. */
	struct cgroup *from = cgroup_parent(cgrp) ? cgrp : &cgrp_dfl_root.cgrp;
	int cpu;

	for (enum core_stat stat = 0; stat < NR_CORE_STATS; stat++) {
		u64 time = 0;

		if (!core_stat_is_kept(from, stat))
			continue;

		for_each_possible_cpu(cpu)
			time += READ_ONCE(per_cpu_ptr(from->rstat_cpu, cpu)->core_stats[stat]);

		seq_printf(seq, "core_sched.%s_usec %llu\n", core_stat_names[stat],
			   div_u64(time, NSEC_PER_USEC));
	}
}
