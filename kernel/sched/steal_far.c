// SPDX-License-Identifier: GPL-2.0
/*
 * STEAL_FAR: steal from other last-level caches, nearest first. This file
 * follows steal.c in fair.c.
 */

/* Steals from another cache of this node, and from another node. */
static DEFINE_PER_CPU(unsigned int, steal_nr_far[2]);

/* How long until a waiting task would run on @src anyway: a slice for each one ahead. */
static u64 steal_expected_wait(struct rq *src)
{
	struct sched_entity *curr = &src->curr->se;
	u64 ran;

	if (src->curr->sched_class != &fair_sched_class || src->cfs.h_nr_runnable < 2)
		return src->curr == src->idle && !sched_core_forces_idle(src) ? 0 : U64_MAX;

	ran = curr->sum_exec_runtime - curr->prev_sum_exec_runtime +
	      rq_clock_task(src) - curr->exec_start;

	return curr->slice - min(ran, curr->slice) +
	       (u64)(src->cfs.h_nr_runnable - 2) * sysctl_sched_base_slice;
}

static bool steal_far_pays(struct steal_env *env, struct task_struct *p, struct rq *src)
{
	int from = cpu_to_node(cpu_of(src)), to = cpu_to_node(cpu_of(env->rq));

	if (from == to)
		return true;

#ifdef CONFIG_NUMA_BALANCING
	/* Do not take a task away from its memory. */
	if (static_branch_likely(&sched_numa_balancing) && p->numa_preferred_nid != NUMA_NO_NODE &&
	    node_distance(to, p->numa_preferred_nid) > node_distance(from, p->numa_preferred_nid))
		return false;
#endif

	return steal_expected_wait(src) >
	       div_u64((u64)sysctl_sched_migration_cost * node_distance(from, to), LOCAL_DISTANCE);
}

/* Try the caches that env->sd adds to its child. Returns true when the search is over. */
static bool steal_far_search(struct steal_env *env, struct steal_llc *own)
{
	for (struct steal_llc *llc = own->next; llc != own; llc = llc->next) {
		int first = llc->cpus[0];

		if (!cpumask_test_cpu(first, sched_domain_span(env->sd)) ||
		    cpumask_test_cpu(first, sched_domain_span(env->sd->child)))
			continue;

		if (steal_from_range(env, llc, 0, llc->overloaded->size)) {
			bool __maybe_unused numa = cpu_to_node(first) != numa_node_id();

			schedstat_add(per_cpu(steal_nr_far, cpu_of(env->rq))[numa], env->stolen);
			return true;
		}
	}

	return false;
}

static bool steal_far_levels(struct steal_env *env)
{
	while ((env->sd = env->sd->parent) && (env->sd->flags & SD_BALANCE_NEWIDLE)) {
		if (steal_far_search(env, env->llc))
			return true;
	}

	return false;
}

/* As __sched_steal(), after that has found nothing. */
int __sched_steal_far(struct rq *rq, struct rq_flags *rf)
{
	struct steal_env env = { .rq = rq, .rf = rf, .pays = steal_far_pays };
	struct sched_domain *sd;

	if (!static_branch_likely(&sched_steal_active) || !steal_wanted_by(rq))
		return 0;

	guard(rcu)();

	if (!steal_begin(&env))
		return 0;

	sd = env.sd;
	while (!steal_far_levels(&env) && steal_again(&env)) {
		env.sd = sd;
		if (steal_search(&env))
			break;
	}

	return steal_finish(&env);
}

unsigned int steal_far_count(int cpu, bool numa)
{
	return per_cpu(steal_nr_far, cpu)[numa];
}
