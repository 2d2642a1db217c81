// SPDX-License-Identifier: GPL-2.0
/*
 * Share a core between siblings whose fair tasks may not run together. This
 * file is part of core.c.
 *
 * EEVDF orders the tasks of one CPU. Its virtual times mean nothing on another
 * one, so the siblings themselves compete, like the entities of one more
 * level. A CPU's weight is that of its root cfs_rq, which already holds its
 * part of each cgroup's shares. Its virtual time advances while it runs the
 * task that it picked for itself, and the CPU that is furthest behind chooses
 * for the core. A task that merely fills a sibling that would be forced idle
 * takes nothing from anybody, and is free.
 *
 * All of this happens in the core-wide pick, under the core-wide lock.
 */

/*
 * However light it is, a CPU gets its turn after this long. With a tick on top,
 * the wait stays well below 100 ms at any HZ.
 */
#define CORE_CLAIM_MAX_WAIT	(60 * NSEC_PER_MSEC)

/*
 * Less than this is not a turn yet. The next tick may come at once: it is late,
 * or skewed against that of the sibling which has handed the core over.
 */
#define CORE_CLAIM_MIN_TURN	(TICK_NSEC / 2)

struct core_claim {
	u64		vruntime;
	u64		stamp;		/* of the last core-wide pick */
	u64		waited;		/* since its last turn */
	u64		ran;		/* its own pick, during that wait */
	unsigned long	weight;		/* 0 unless its own pick was granted */
	bool		denied;		/* its own pick was replaced */
};

static DEFINE_PER_CPU(struct core_claim, core_claims);

static struct core_claim *core_claim_of(struct rq *rq)
{
	return per_cpu_ptr(&core_claims, cpu_of(rq));
}

static u64 core_claim_cost(u64 time, unsigned long weight)
{
	return div64_ul(time * NICE_0_LOAD, weight);
}

/*
 * How far a CPU may get ahead, in real time. Siblings that do not compete drift
 * apart, and that must not count for long once they do.
 */
static u64 core_claim_max_lead(void)
{
	return 2 * ((u64)READ_ONCE(sysctl_sched_base_slice) + TICK_NSEC);
}

static void core_claim_charge(struct rq *rq, u64 now)
{
	struct core_claim *claim = core_claim_of(rq);
	u64 time = max_t(s64, now - claim->stamp, 0);

	claim->stamp = now;

	if (!rq->cfs.h_nr_runnable)
		claim->waited = 0;
	else if (claim->denied)
		claim->waited += time;

	/* A pick that is still pending has not had its turn. */
	if (claim->weight && !rq->core_pick) {
		claim->vruntime += core_claim_cost(min(time, core_claim_max_lead()), claim->weight);
		claim->ran += time;
		if (claim->ran >= CORE_CLAIM_MIN_TURN)
			claim->waited = 0;
	}

	if (!claim->waited)
		claim->ran = 0;
}

/* Bring the claims of @rq's core up to date, ahead of a core-wide pick. */
static void core_claim_update(struct rq *rq)
{
	u64 floor = 0;
	bool any = false;
	int cpu;

	for_each_cpu(cpu, cpu_smt_mask(cpu_of(rq))) {
		struct rq *sibling = cpu_rq(cpu);
		unsigned long weight;
		u64 least;

		/* A CPU that is coming or going has a lock of its own. */
		if (sibling->core != rq->core)
			continue;

		weight = sibling->cfs.load.weight;
		core_claim_charge(sibling, rq_clock(rq));
		if (!weight)
			continue;

		least = core_claim_of(sibling)->vruntime -
			core_claim_cost(core_claim_max_lead(), weight);
		if (!any || (s64)(least - floor) > 0)
			floor = least;
		any = true;
	}

	if (!any)
		return;

	for_each_cpu(cpu, cpu_smt_mask(cpu_of(rq))) {
		struct core_claim *claim = core_claim_of(cpu_rq(cpu));

		if (cpu_rq(cpu)->core == rq->core && (s64)(floor - claim->vruntime) > 0)
			claim->vruntime = floor;
	}
}

/* @rq has picked @p for itself, and is @granted it or not. */
static void core_claim_settle(struct rq *rq, struct task_struct *p, bool granted)
{
	struct core_claim *claim = core_claim_of(rq);
	bool fair = p->sched_class == &fair_sched_class;

	claim->weight = fair && granted ? rq->cfs.load.weight : 0;
	claim->denied = !granted;
}

/* @rq takes up a sibling's pick. The time that this took is not its own. */
static void core_claim_take(struct rq *rq)
{
	core_claim_of(rq)->stamp = rq_clock(rq);
}

/* Whoever has the core keeps it for a slice, or each schedule() would turn it over. */
static u64 core_claim_rank(struct core_claim *claim, struct core_claim *rival)
{
	if (!claim->weight || rival->weight)
		return claim->vruntime;

	return claim->vruntime - core_claim_cost(READ_ONCE(sysctl_sched_base_slice), claim->weight);
}

/* Both siblings have picked a fair task. Does @rq_a have to give way? */
static bool core_claim_less(struct rq *rq_a, struct rq *rq_b)
{
	struct core_claim *a = core_claim_of(rq_a), *b = core_claim_of(rq_b);

	if (max(a->waited, b->waited) > CORE_CLAIM_MAX_WAIT)
		return a->waited < b->waited;

	return (s64)(core_claim_rank(a, b) - core_claim_rank(b, a)) > 0;
}
