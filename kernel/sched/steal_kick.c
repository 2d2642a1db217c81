// SPDX-License-Identifier: GPL-2.0
/*
 * STEAL_KICK: when a wakeup leaves a task waiting, have an idle CPU of the same
 * cache steal. This file follows idle_sparse.c in fair.c, and numbers CPUs as
 * that does.
 *
 * A CPU that runs out of work sets its bit in steal_listeners. It does not clear
 * it on leaving idle: a waker does, when it comes across the bit. So nobody
 * writes to the bitmap while no task waits, and it is empty while no CPU idles.
 *
 * Ordering
 *
 *	thief				waker
 *
 *	store that it has no work	set its bit in ->overloaded
 *	smp_mb()			smp_mb()
 *	set its bit, if that is clear	test and clear a listener's bit
 *	smp_mb()			smp_mb()
 *	load ->overloaded		load whether that one has work
 *
 * So either the thief's search sees the waiting task, or the waker sees the
 * thief. And a waker that takes the bit of a thief that goes on to idle kicks it.
 */

static struct sparsemask *steal_listeners __read_mostly;
static DEFINE_PER_CPU(unsigned int, steal_nr_kicks);

void __steal_kick_listen(struct rq *rq)
{
	int cpu = cpu_of(rq);

	if (!steal_listeners || !READ_ONCE(per_cpu(idle_sparse_cpus, cpu).end))
		return;

	/* See "Ordering" above. */
	smp_mb();

	if (idle_sparse_test(steal_listeners, cpu))
		return;

	sparsemask_assign(steal_listeners, idle_sparse_bit(cpu), true);

	/* See "Ordering" above. */
	smp_mb__after_atomic();
}

/* The idle loop would not pick anew while its run queue is empty, so steal right here. */
static void steal_kicked(struct irq_work *work)
{
	struct rq *rq = this_rq();
	struct rq_flags rf;

	rq_lock(rq, &rf);
	if (rq->curr == rq->idle) {
		steal_kick_listen(rq);
		sched_steal(rq, &rf);
	}
	rq_unlock(rq, &rf);
}

static DEFINE_PER_CPU(struct irq_work, steal_kick_work) = IRQ_WORK_INIT_HARD(steal_kicked);

/* Returns true if @cpu, which may run @p, is on its way. */
static bool steal_kick_cpu(struct task_struct *p, int cpu)
{
	if (!sched_core_cookie_match(cpu_rq(cpu), p) ||
	    !sparsemask_take(steal_listeners, idle_sparse_bit(cpu)))
		return false;

	/* Without its lock. One that has work sets its bit again when that runs out. */
	if (data_race(steal_rq_has_work(cpu_rq(cpu))) || !cpu_active(cpu))
		return false;

	irq_work_queue_on(per_cpu_ptr(&steal_kick_work, cpu), cpu);
	schedstat_inc(per_cpu(steal_nr_kicks, smp_processor_id()));

	return true;
}

static bool steal_kick_range(struct task_struct *p, struct sched_domain *sd,
			     unsigned int bit, unsigned int end)
{
	for (; (bit = sparsemask_next(steal_listeners, bit, end)) < end; bit++) {
		int cpu = READ_ONCE(idle_sparse_owners[bit]);

		if (cpumask_test_cpu(cpu, p->cpus_ptr) &&
		    cpumask_test_cpu(cpu, sched_domain_span(sd)) && steal_kick_cpu(p, cpu))
			return true;
	}

	return false;
}

/* The bitmap may be full of idle CPUs that a confined task cannot use. */
static void steal_kick_allowed(struct task_struct *p, struct sched_domain *sd)
{
	int cpu;

	for_each_cpu_and(cpu, p->cpus_ptr, sched_domain_span(sd)) {
		if (idle_sparse_test(steal_listeners, cpu) && steal_kick_cpu(p, cpu))
			return;
	}
}

void __steal_kick(struct rq *rq, struct task_struct *p)
{
	struct idle_sparse_cpu *ic = per_cpu_ptr(&idle_sparse_cpus, cpu_of(rq));
	unsigned int start, bit, end;
	struct sched_domain *sd;

	lockdep_assert_rq_held(rq);

	if (!per_cpu(steal_cpus, cpu_of(rq)).overloaded || !steal_listeners)
		return;

	/* See "Ordering" above. The bit was set just now, or under an earlier hold of the lock. */
	smp_mb__after_atomic();

	start = READ_ONCE(ic->start);
	bit = READ_ONCE(ic->bit);
	end = READ_ONCE(ic->end);
	if (sparsemask_next(steal_listeners, start, end) == end)
		return;

	guard(rcu)();

	sd = steal_domain(rq);
	if (!sd)
		return;

	if (p->nr_cpus_allowed < sd->span_weight)
		steal_kick_allowed(p, sd);
	else if (!steal_kick_range(p, sd, bit + 1, end))
		steal_kick_range(p, sd, start, bit);
}

/* The CPUs have new bits. Those that are busy lose theirs as wakers come by. */
void steal_kick_rebuild(void)
{
	for (unsigned int bit = 0; steal_listeners && bit < steal_listeners->size; bit++)
		sparsemask_assign(steal_listeners, bit, true);
}

void __init steal_kick_init(void)
{
	if (idle_sparse_owners)
		steal_listeners = sparsemask_alloc(idle_cpus_sparse->size, NUMA_NO_NODE);

	steal_kick_rebuild();
}

unsigned int steal_kick_count(int cpu)
{
	return per_cpu(steal_nr_kicks, cpu);
}
