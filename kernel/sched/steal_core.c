// SPDX-License-Identifier: GPL-2.0
/*
 * Lead core scheduling's forced-idle balancer to the CPUs of its cache where a
 * task waits. This file follows steal.c in fair.c.
 *
 * The caller is an RCU reader, holds no rq lock and does not migrate.
 */
#ifdef CONFIG_SCHED_CORE

static DEFINE_PER_CPU(unsigned int, steal_nr_for_core);

static struct steal_llc *steal_active_llc(int cpu)
{
	if (!static_branch_likely(&sched_steal_active))
		return NULL;

	return READ_ONCE(per_cpu(steal_cpus, cpu).llc);
}

/* Offer each overloaded neighbour of @cpu to @try, until that takes a task. */
bool steal_for_core(int cpu, bool (*try)(int cpu, int victim))
{
	struct sched_domain *sd = rcu_dereference(per_cpu(sd_llc, cpu));
	struct steal_llc *llc = steal_active_llc(cpu);
	unsigned int bit, size;

	if (!sd || !llc)
		return false;

	size = llc->overloaded->size;
	for (bit = 0; (bit = sparsemask_next(llc->overloaded, bit, size)) < size; bit++) {
		int victim = llc->cpus[bit];

		if (need_resched())
			break;

		if (victim == cpu || !cpumask_test_cpu(victim, sched_domain_span(sd)))
			continue;

		if (try(cpu, victim)) {
			schedstat_inc(per_cpu(steal_nr_for_core, cpu));
			return true;
		}
	}

	return false;
}

/* Has the above seen all that @victim can offer? It knows of fair tasks only. */
bool steal_for_core_covers(int cpu, int victim)
{
	struct steal_llc *llc = steal_active_llc(cpu);

	if (!llc || llc != steal_active_llc(victim))
		return false;

	/* A task that arrives just now could have been missed anyway. */
	return !data_race(steal_rq_has_other_class(cpu_rq(victim)));
}

unsigned int steal_for_core_count(int cpu)
{
	return per_cpu(steal_nr_for_core, cpu);
}

#endif /* CONFIG_SCHED_CORE */
