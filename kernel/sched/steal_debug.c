// SPDX-License-Identifier: GPL-2.0
/*
 * sched/steal in debugfs: each CPU's bit, beside a count of its tasks that does
 * not rest on the counters behind the bit. This file follows steal.c in fair.c.
 */
#ifdef CONFIG_SCHED_DEBUG

static unsigned int steal_count_fair(struct rq *rq)
{
	struct task_struct *p;
	unsigned int count = 0;

	list_for_each_entry(p, &rq->cfs_tasks, se.group_node)
		count += !p->se.sched_delayed && !throttled_hierarchy(task_cfs_rq(p));

	return count;
}

static void steal_debug_show_cpu(struct seq_file *seq, int cpu)
{
	struct steal_cpu *sc = per_cpu_ptr(&steal_cpus, cpu);
	struct rq *rq = cpu_rq(cpu);
	struct sparsemask *mask;

	guard(rq_lock_irqsave)(rq);

	if (!sc->llc)
		return;

	mask = sc->llc->overloaded;
	seq_printf(seq, "%d %d %d %u %d %d\n", cpu, sc->llc->cpus[0],
		   sparsemask_next(mask, sc->bit, mask->size) == sc->bit, steal_count_fair(rq),
		   steal_rq_has_other_class(rq), sched_core_enabled(rq) && sc->forced_idle);
}

static int steal_debug_show(struct seq_file *seq, void *unused)
{
	int cpu;

	guard(mutex)(&steal_mutex);

	seq_puts(seq, "cpu cache overloaded fair other_class forced_idle\n");

	if (static_key_enabled(&sched_steal_active)) {
		for_each_online_cpu(cpu)
			steal_debug_show_cpu(seq, cpu);
	}

	return 0;
}
DEFINE_SHOW_ATTRIBUTE(steal_debug);

void __init sched_steal_debugfs_init(struct dentry *parent)
{
	debugfs_create_file("steal", 0444, parent, NULL, &steal_debug_fops);
}

#endif /* CONFIG_SCHED_DEBUG */
