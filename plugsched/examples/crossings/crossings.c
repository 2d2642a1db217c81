// SPDX-License-Identifier: GPL-2.0
/*
 * Count the context switches that go from one cgroup straight to another, and
 * show the sum as kernel.sched_cgroup_crossings. This file is part of core.c.
 */
static DEFINE_PER_CPU(unsigned long, crossings);

/* From __schedule(), before the switch. */
static void crossings_count(struct task_struct *prev, struct task_struct *next)
{
	if (task_group(prev) != task_group(next) && !is_idle_task(prev) && !is_idle_task(next))
		__this_cpu_inc(crossings);
}

static int crossings_show(const struct ctl_table *table, int write, void *buffer, size_t *lenp,
			  loff_t *ppos)
{
	struct ctl_table copy = *table;
	unsigned long sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu(crossings, cpu));

	copy.data = &sum;

	return proc_doulongvec_minmax(&copy, write, buffer, lenp, ppos);
}

static struct ctl_table crossings_sysctls[] = {
	{
		.procname	= "sched_cgroup_crossings",
		.maxlen		= sizeof(unsigned long),
		.mode		= 0444,
		.proc_handler	= crossings_show,
	},
};

static int __init crossings_init(void)
{
	register_sysctl_init("kernel", crossings_sysctls);

	return 0;
}
late_initcall(crossings_init);
