// SPDX-License-Identifier: GPL-2.0
/*
 * The set of CPUs with real-time tasks to spare. This file is part of rt.c.
 *
 * It is rd->rto_mask, or with RT_PULL_SPARSE one sparse bitmap for all root
 * domains. A CPU's bit changes under its rq lock. It is set only in the mask in
 * use but cleared in both, so the other one never holds a stale bit.
 */
#ifdef CONFIG_SCHED_STEAL
#include "sparsemask.h"

static struct sparsemask *rto_sparse __ro_after_init;
static DEFINE_PER_CPU(unsigned int, rto_nr_sparse);

static bool rto_is_sparse(void)
{
	return sched_feat(RT_PULL_SPARSE) && rto_sparse;
}

static void rto_set(struct rq *rq)
{
	if (rto_is_sparse())
		sparsemask_assign(rto_sparse, rq->cpu, true);
	else
		cpumask_set_cpu(rq->cpu, rq->rd->rto_mask);
}

static bool rto_sparse_test(int cpu)
{
	return rto_sparse && sparsemask_next(rto_sparse, cpu, cpu + 1) == cpu;
}

static void rto_clear(struct rq *rq)
{
	if (rto_sparse_test(rq->cpu))
		sparsemask_assign(rto_sparse, rq->cpu, false);
	if (cpumask_test_cpu(rq->cpu, rq->rd->rto_mask))
		cpumask_clear_cpu(rq->cpu, rq->rd->rto_mask);
}

static bool rto_test(struct rq *rq)
{
	if (rto_is_sparse())
		return rto_sparse_test(rq->cpu);

	return cpumask_test_cpu(rq->cpu, rq->rd->rto_mask);
}

/* As cpumask_next(). Interrupts are off. */
static int rto_next(struct root_domain *rd, int cpu)
{
	if (!rto_is_sparse())
		return cpumask_next(cpu, rd->rto_mask);

	while ((cpu = sparsemask_next(rto_sparse, cpu + 1, nr_cpu_ids)) < nr_cpu_ids) {
		if (cpumask_test_cpu(cpu, rd->span)) {
			schedstat_inc(per_cpu(rto_nr_sparse, smp_processor_id()));
			break;
		}
	}

	return cpu;
}

static void push_rt_tasks(struct rq *rq);

/* The feature has been switched. Pushing makes up for any pull that found no bit. */
void rt_sparse_switched(void)
{
	int cpu;

	for_each_online_cpu(cpu) {
		struct rq *rq = cpu_rq(cpu);

		guard(irq)();

		raw_spin_rq_lock(rq);
		if (rq->online && rq->rt.overloaded) {
			rto_set(rq);
			push_rt_tasks(rq);
		}
		raw_spin_rq_unlock(rq);
	}
}

unsigned int rt_sparse_count(int cpu)
{
	return per_cpu(rto_nr_sparse, cpu);
}

static int __init rt_sparse_init(void)
{
	rto_sparse = sparsemask_alloc(nr_cpu_ids, NUMA_NO_NODE);

	return 0;
}
early_initcall(rt_sparse_init);

#else /* !CONFIG_SCHED_STEAL: */

static void rto_set(struct rq *rq) { cpumask_set_cpu(rq->cpu, rq->rd->rto_mask); }
static void rto_clear(struct rq *rq) { cpumask_clear_cpu(rq->cpu, rq->rd->rto_mask); }
static bool rto_test(struct rq *rq) { return cpumask_test_cpu(rq->cpu, rq->rd->rto_mask); }
static int rto_next(struct root_domain *rd, int cpu) { return cpumask_next(cpu, rd->rto_mask); }

#endif /* !CONFIG_SCHED_STEAL */
