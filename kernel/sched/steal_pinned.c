// SPDX-License-Identifier: GPL-2.0
/*
 * Keep thieves away from CPUs whose tasks are all pinned elsewhere. This file
 * follows steal.c in fair.c.
 *
 * Where tenants are confined to their own CPUs, those stay overloaded beside
 * idle ones, and each entry to idle would search them again in vain.
 *
 * A thief that has come away empty-handed therefore checks whether affinity bars
 * it from every task of the victim. If so, it sets the victim's bit in its row
 * of llc->hopeless, which its searches skip, and its CPU in the victim's row of
 * llc->barred. Only an enqueue can end that, since a change of affinity requeues
 * the task too. So there is no timeout, and no steal is missed.
 *
 * A victim's row of ->barred, and its column of ->hopeless, change under its rq lock.
 */

/* A longer queue is not checked, as interrupts are off. */
#define STEAL_PINNED_MAX	(8 * sysctl_sched_nr_migrate)

static unsigned long *steal_hopeless(struct steal_llc *llc, unsigned int thief_bit)
{
	return llc->hopeless + thief_bit * BITS_TO_LONGS(llc->overloaded->size);
}

static struct cpumask *steal_barred(struct steal_cpu *victim)
{
	return (void *)victim->llc->barred + victim->bit * cpumask_size();
}

static bool steal_is_barred(int thief, struct rq *src)
{
	unsigned int budget = STEAL_PINNED_MAX;
	struct task_struct *p;

	if (src->nr_running > budget)
		return false;

	/* Not ->cpus_ptr, which migrate_disable() narrows for a while. */
	list_for_each_entry(p, &src->cfs_tasks, se.group_node) {
		if (!budget-- || cpumask_test_cpu(thief, &p->cpus_mask))
			return false;
	}

	return true;
}

/* The CPU with @thief_bit in @llc has found nothing to take from @src. */
static void steal_note_pinned(struct steal_llc *llc, unsigned int thief_bit, struct rq *src)
{
	struct steal_cpu *victim = per_cpu_ptr(&steal_cpus, cpu_of(src));
	int thief = llc->cpus[thief_bit];

	lockdep_assert_rq_held(src);

	if (victim->llc != llc || !steal_is_barred(thief, src))
		return;

	victim->bars = true;
	__cpumask_set_cpu(thief, steal_barred(victim));
	set_bit(victim->bit, steal_hopeless(llc, thief_bit));
}

/* Have all thieves look at @victim again. */
static void steal_unbar(struct steal_cpu *victim)
{
	struct steal_llc *llc = victim->llc;

	if (!victim->bars)
		return;

	for (unsigned int bit = 0; bit < llc->overloaded->size; bit++) {
		if (cpumask_test_cpu(llc->cpus[bit], steal_barred(victim)))
			clear_bit(victim->bit, steal_hopeless(llc, bit));
	}

	cpumask_clear(steal_barred(victim));
	victim->bars = false;
}

void __sched_steal_enqueue(struct rq *rq, struct task_struct *p)
{
	struct steal_cpu *victim = per_cpu_ptr(&steal_cpus, cpu_of(rq));

	lockdep_assert_rq_held(rq);

	if (victim->bars && cpumask_intersects(&p->cpus_mask, steal_barred(victim)))
		steal_unbar(victim);
}
