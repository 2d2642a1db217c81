// SPDX-License-Identifier: GPL-2.0
/*
 * Task stealing: a CPU about to idle takes a waiting task from a neighbour.
 *
 * Each last-level cache has a bitmap with one bit for each of its CPUs, set
 * while a fair task waits there. This file is part of fair.c.
 *
 * Locking
 *
 * A CPU's bit, and its struct steal_cpu, change under that CPU's rq lock. The
 * bit is always recomputed from the run queue, so no missed transition can
 * leave it wrong for good. A thief reads the bitmap without a lock, and checks
 * again once it holds the victim's. It never holds two rq locks.
 *
 * A thief keeps interrupts off throughout, which makes it an RCU reader of its
 * struct steal_llc. steal_ctl.c replaces those whenever the sched domains change.
 */
#include "sparsemask.h"

struct steal_llc {
	struct sparsemask	*overloaded;
	unsigned long		*hopeless;	/* see steal_pinned.c */
	unsigned long		*barred;
	struct steal_llc	*next;		/* a ring of all, replaced together */
	struct rcu_head		rcu;
	int			cpus[];		/* the CPU behind each bit */
};

struct steal_cpu {
	struct steal_llc	*llc;		/* NULL without a cache domain */
	struct sparsemask_chunk	*chunk;		/* of its bit in llc->overloaded */
	unsigned int		bit;
	bool			overloaded;	/* saves writing the shared line */
	bool			forced_idle;
	bool			bars;		/* its row of llc->barred is not empty */
	unsigned int		nr_stolen;
	unsigned int		nr_failed;
};

DEFINE_STATIC_KEY_FALSE(sched_steal_active);
static DEFINE_PER_CPU_ALIGNED(struct steal_cpu, steal_cpus);

static unsigned long *steal_hopeless(struct steal_llc *llc, unsigned int thief_bit);
static void steal_note_pinned(struct steal_llc *llc, unsigned int thief_bit, struct rq *src);

/*
 * Is a task of another class runnable? The fair server counts in nr_running,
 * but is no task. Without the rq lock, the answer is a hint.
 */
static bool steal_rq_has_other_class(struct rq *rq)
{
	unsigned int fair_server = !RB_EMPTY_NODE(&rq->fair_server.rb_node);

	return rq->nr_running > rq->cfs.h_nr_queued + fair_server;
}

static bool steal_rq_has_work(struct rq *rq)
{
	return rq->cfs.h_nr_runnable || steal_rq_has_other_class(rq) || rq->ttwu_pending;
}

/* Is a fair task waiting on @rq, with no prospect of running at once? */
static bool steal_rq_overloaded(struct rq *rq)
{
	/* Unlike h_nr_queued, this leaves out sleepers whose dequeue is delayed. */
	if (rq->cfs.h_nr_runnable != 1)
		return rq->cfs.h_nr_runnable;

	if (steal_rq_has_other_class(rq))
		return true;

	return sched_core_enabled(rq) && per_cpu(steal_cpus, cpu_of(rq)).forced_idle;
}

void __sched_steal_update(struct rq *rq)
{
	struct steal_cpu *sc = per_cpu_ptr(&steal_cpus, cpu_of(rq));
	bool overloaded = steal_rq_overloaded(rq);

	lockdep_assert_rq_held(rq);

	if (overloaded == sc->overloaded || !sc->chunk)
		return;

	WRITE_ONCE(sc->overloaded, overloaded);
	sparsemask_chunk_assign(sc->chunk, sc->bit, overloaded);
}

/* Core scheduling has picked for @rq. Tracked even while stealing is off. */
void sched_steal_set_forced_idle(struct rq *rq, bool forced_idle)
{
	per_cpu(steal_cpus, cpu_of(rq)).forced_idle = forced_idle;
	sched_steal_update(rq);
}

#ifdef CONFIG_SCHED_CORE
static bool steal_core_allows(struct task_struct *p, struct rq *src, struct rq *dst)
{
	int cpu;

	/* A sibling has chosen @p, and @src is on its way to run it. */
	if (sched_core_enabled(src) && p == src->core_pick)
		return false;

	if (sched_cpu_cookie_match(dst, p))
		return true;

	/*
	 * An idle core suits any task. sched_core_cookie_match() would not see
	 * it, because the thief itself is not idle yet.
	 */
	for_each_cpu(cpu, cpu_smt_mask(cpu_of(dst))) {
		if (cpu != cpu_of(dst) && !available_idle_cpu(cpu))
			return false;
	}

	return true;
}
#else
static bool steal_core_allows(struct task_struct *p, struct rq *src, struct rq *dst)
{
	return true;
}
#endif

/* One search. The thief's lock is dropped only once there is a victim to try. */
struct steal_env {
	struct rq		*rq;
	struct rq_flags		*rf;
	struct sched_domain	*sd;		/* no victim lies outside */
	struct steal_llc	*llc;		/* the thief's, and its bit there */
	unsigned int		bit;
	unsigned int		tries;
	bool			stolen;
	bool			raced;		/* a victim had nothing left */

	/* Optional: does moving @p pay? Called with @src locked. */
	bool (*pays)(struct steal_env *env, struct task_struct *p, struct rq *src);
};

/* A task that needs a big CPU would be a misfit on a smaller one. */
static bool steal_capacity_allows(struct task_struct *p, struct rq *src, struct rq *dst)
{
	return !sched_asym_cpucap_active() || task_fits_cpu(p, cpu_of(dst)) ||
	       arch_scale_cpu_capacity(cpu_of(dst)) >= arch_scale_cpu_capacity(cpu_of(src));
}

/* Cache hotness is no reason to refuse: both CPUs share the cache. */
static bool steal_allowed(struct steal_env *env, struct task_struct *p, struct rq *src)
{
	struct rq *dst = env->rq;

	if (task_on_cpu(src, p) || p->se.sched_delayed)
		return false;

	if (!cpumask_test_cpu(cpu_of(dst), p->cpus_ptr))
		return false;

	if (kthread_is_per_cpu(p) || is_migration_disabled(p))
		return false;

	if (throttled_lb_pair(task_group(p), cpu_of(src), cpu_of(dst)))
		return false;

	if (!steal_capacity_allows(p, src, dst) || !steal_core_allows(p, src, dst))
		return false;

	return !env->pays || env->pays(env, p, src);
}

/* Is @p SCHED_IDLE, or below a group with cpu.idle? */
static bool steal_task_is_idle(struct task_struct *p)
{
	struct sched_entity *se = &p->se;

	for_each_sched_entity(se) {
		if (se_is_idle(se))
			return true;
	}

	return false;
}

static struct task_struct *steal_choose(struct steal_env *env, struct rq *src)
{
	unsigned int budget = sysctl_sched_nr_migrate;
	struct task_struct *p, *idle = NULL;

	/* The tail has gone longest without running. Interrupts are off: be brief. */
	list_for_each_entry_reverse(p, &src->cfs_tasks, se.group_node) {
		if (!budget--) {
			/* Start the next search here, or tasks that stay would block each one. */
			list_move(&src->cfs_tasks, &p->se.group_node);
			break;
		}

		if (!steal_allowed(env, p, src))
			continue;

		/* Idle tasks gather at the tail, and must not get a CPU ahead of others. */
		if (!src->cfs.idle_h_nr_running || !steal_task_is_idle(p))
			return p;

		idle = idle ?: p;
	}

	return idle;
}

static struct task_struct *steal_detach(struct steal_env *env, struct rq *src)
{
	struct task_struct *p;

	guard(rq_lock)(src);

	if (!steal_rq_overloaded(src)) {
		env->raced = true;
		return NULL;
	}

	if (!cpu_active(cpu_of(src)))
		return NULL;

	update_rq_clock(src);
	p = steal_choose(env, src);
	if (p) {
		trace_sched_steal(p, cpu_of(src), cpu_of(env->rq));
		deactivate_task(src, p, DEQUEUE_NOCLOCK);
		set_task_cpu(p, cpu_of(env->rq));
	} else {
		steal_note_pinned(env->llc, env->bit, src);
	}

	return p;
}

/* Returns true when the search is over. */
static bool steal_from(struct steal_env *env, int cpu)
{
	struct rq *rq = env->rq;
	struct task_struct *p;

	/* While domains are rebuilt, the bitmap may still span an old partition. */
	if (cpu == cpu_of(rq) || !cpumask_test_cpu(cpu, sched_domain_span(env->sd)))
		return false;

	if (!env->tries++) {
		/* As in sched_balance_newidle(), current is still on_cpu. */
		rq_unpin_lock(rq, env->rf);
		raw_spin_rq_unlock(rq);
	}

	p = steal_detach(env, cpu_rq(cpu));
	if (p) {
		attach_one_task(rq, p);
		env->stolen = true;
		return true;
	}

	/* Stop if work has arrived by itself, or nothing here can be moved. */
	return data_race(steal_rq_has_work(rq)) || env->tries >= sysctl_sched_nr_migrate;
}

static const struct cpumask *steal_siblings(int cpu)
{
#ifdef CONFIG_SCHED_SMT
	return cpu_smt_mask(cpu);
#else
	return cpumask_of(cpu);
#endif
}

static bool steal_from_range(struct steal_env *env, struct steal_llc *llc,
			     unsigned int bit, unsigned int end)
{
	const unsigned long *except = llc == env->llc ? steal_hopeless(llc, env->bit) : NULL;
	const struct cpumask *tried = steal_siblings(cpu_of(env->rq));

	for (; (bit = sparsemask_next_except(llc->overloaded, except, bit, end)) < end; bit++) {
		if (!cpumask_test_cpu(llc->cpus[bit], tried) && steal_from(env, llc->cpus[bit]))
			return true;
	}

	return false;
}

static bool steal_worth_trying(struct steal_env *env, int cpu)
{
	struct steal_cpu *sc = per_cpu_ptr(&steal_cpus, cpu);
	unsigned int bit;

	if (!READ_ONCE(sc->overloaded))
		return false;

	/* While domains are rebuilt, this may be a bit in another bitmap. */
	bit = READ_ONCE(sc->bit);

	return bit >= env->llc->overloaded->size ||
	       !test_bit(bit, steal_hopeless(env->llc, env->bit));
}

static bool steal_search(struct steal_env *env)
{
	int cpu;

	/* A sibling's task is warm in the closer caches too. */
	for_each_cpu(cpu, steal_siblings(cpu_of(env->rq))) {
		if (steal_worth_trying(env, cpu) && steal_from(env, cpu))
			return true;
	}

	/* Each thief starts at a bit of its own, so that they spread out. */
	return steal_from_range(env, env->llc, env->bit + 1, env->llc->overloaded->size) ||
	       steal_from_range(env, env->llc, 0, env->bit);
}

/* After a lost race, what was read ahead of it is stale too. env->tries bounds this. */
static bool steal_again(struct steal_env *env)
{
	bool raced = env->raced;

	env->raced = false;

	return raced;
}

/* Should @rq, the local run queue, look for a task? */
static bool steal_wanted_by(struct rq *rq)
{
	return __this_cpu_read(steal_cpus.llc) && !steal_rq_has_work(rq) && cpu_active(cpu_of(rq));
}

/*
 * The widest domain within its cache from which @rq may steal, or NULL. Stealing
 * is newidle balancing by other means, and gives way where that does.
 */
static struct sched_domain *steal_domain(struct rq *rq)
{
	struct sched_domain *sd = rcu_dereference(per_cpu(sd_llc, cpu_of(rq)));
	struct root_domain *rd = READ_ONCE(rq->rd);

	/* Energy-aware scheduling packs tasks on purpose. */
	if (sched_energy_enabled() && rcu_access_pointer(rd->pd) && !READ_ONCE(rd->overutilized))
		return NULL;

	/* sched_relax_domain_level clears the flag from some level up. */
	while (sd && !(sd->flags & SD_BALANCE_NEWIDLE))
		sd = sd->child;

	return sd;
}

/* Begin a search for the local run queue. Its place may change once the lock is dropped. */
static bool steal_begin(struct steal_env *env)
{
	env->llc = __this_cpu_read(steal_cpus.llc);
	env->bit = __this_cpu_read(steal_cpus.bit);
	env->sd = steal_domain(env->rq);

	return env->sd;
}

/* End a search, with the thief's lock held again. Returns as __sched_steal() does. */
static int steal_finish(struct steal_env *env)
{
	struct rq *rq = env->rq;

	if (!env->tries)
		return 0;

	raw_spin_rq_lock(rq);
	rq_repin_lock(rq, env->rf);

	/* The task may have "preempted" a delayed sleeper. The next schedule() is far off. */
	rq_clock_cancel_skipupdate(rq);

	if (env->stolen)
		schedstat_inc(this_cpu_ptr(&steal_cpus)->nr_stolen);
	else
		schedstat_inc(this_cpu_ptr(&steal_cpus)->nr_failed);

	if (!rq->nr_running)
		return 0;

	rq->idle_stamp = 0;

	return rq->nr_running == rq->cfs.h_nr_queued ? 1 : -1;
}

/*
 * If @rq, the local run queue, has nothing to run, try to bring it one task.
 *
 * Like sched_balance_newidle(), this may drop the rq lock, and returns:
 *   < 0 - the lock was dropped, and a higher class has work
 *     0 - no task has arrived
 *   > 0 - there is a fair task
 */
int __sched_steal(struct rq *rq, struct rq_flags *rf)
{
	struct steal_env env = { .rq = rq, .rf = rf };

	if (!steal_wanted_by(rq))
		return 0;

	guard(rcu)();

	if (!steal_begin(&env))
		return 0;

	while (!steal_search(&env) && steal_again(&env))
		;

	return steal_finish(&env);
}
