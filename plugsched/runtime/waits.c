// SPDX-License-Identifier: GPL-2.0
/*
 * Find the tasks that are runnable and do not get to run.
 *
 * The scheduler on trial is not trusted to keep its own accounts, so progress
 * is judged from the switch counts of __schedule(). Time is counted in scans:
 * a machine that was paused as a whole has starved nobody.
 */
#include <linux/sched/signal.h>
#include <linux/xarray.h>

#include "internals.h"
#include "runtime.h"

/* By PID: the milliseconds waited, above 32 bits of the switch count. */
static struct xarray scans[2] = { XARRAY_INIT(scans[0], 0), XARRAY_INIT(scans[1], 0) };
static unsigned int latest;

/* Is @p kept waiting by a limit or a priority that somebody has asked for? */
static bool is_held_back(struct task_struct *p)
{
	struct rq *rq = task_rq(p);

	if (dl_task(p))
		return p->dl.dl_throttled;

	/* The scanning thread is a real-time task too. */
	if (rt_task(p))
		return rq == task_rq(current) ? rq->rt.rt_nr_running > 2 :
						rt_or_dl_task(rcu_dereference(rq->curr));

#ifdef CONFIG_CFS_BANDWIDTH
	return task_cfs_rq(p)->throttle_count;
#else
	return false;
#endif
}

/* How long a fair scheduler may leave @p waiting, for its weight. Called under RCU. */
unsigned int plugsched_waits_due_ms(struct task_struct *p)
{
	u64 due = sysctl_sched_base_slice + TICK_NSEC;
	struct sched_entity *se = &p->se;

	while (se && !rt_or_dl_task(p)) {
		unsigned long weight = max(READ_ONCE(se->load.weight), 1UL);
		unsigned long load = max(READ_ONCE(cfs_rq_of(se)->load.weight), weight);

		due = min(mul_u64_u64_div_u64(due, load, weight), 1000ULL * NSEC_PER_SEC);
#ifdef CONFIG_FAIR_GROUP_SCHED
		se = READ_ONCE(se->parent);
#else
		se = NULL;
#endif
	}

	return due / NSEC_PER_MSEC;
}

/* Without the rq lock. One wrong answer costs or gains a task one scan. */
static bool is_waiting(struct task_struct *p)
{
	return task_on_rq_queued(p) && !READ_ONCE(p->on_cpu) && !READ_ONCE(p->se.sched_delayed);
}

static void visit(struct task_struct *p, const struct plugsched_scan *scan)
{
	u32 switches = READ_ONCE(p->nvcsw) + READ_ONCE(p->nivcsw);
	unsigned long waited_ms = 0;
	void *entry;

	if (!is_waiting(p))
		return;

	entry = xa_load(&scans[latest], p->pid);
	if (entry && lower_32_bits(xa_to_value(entry)) == switches) {
		waited_ms = upper_32_bits(xa_to_value(entry));
		if (scan->any_cause || !is_held_back(p))
			waited_ms = min(waited_ms + scan->period_ms, INT_MAX);
		scan->fn(p, waited_ms);
	}

	/* Reclaim could wait for a starved task. Without memory, the count restarts. */
	xa_store(&scans[!latest], p->pid, xa_mk_value(waited_ms << 32 | switches),
		 GFP_ATOMIC | __GFP_NOWARN);
}

/* A task in the last stretch of its exit has left the task list. Returns a reference. */
static struct task_struct *get_unlisted(struct rq *rq)
{
	struct task_struct *p;

	guard(rq_lock_irqsave)(rq);

	list_for_each_entry(p, &rq->cfs_tasks, se.group_node) {
		if (!pid_alive(p) && is_waiting(p))
			return get_task_struct(p);
	}

	return NULL;
}

/* Only one thread may scan. */
void plugsched_waits_scan(const struct plugsched_scan *scan)
{
	struct task_struct *g, *p;
	int cpu;

	scoped_guard(rcu) {
		for_each_process_thread(g, p)
			visit(p, scan);

		for_each_online_cpu(cpu) {
			p = scan->any_cause ? get_unlisted(cpu_rq(cpu)) : NULL;
			if (p) {
				visit(p, scan);
				put_task_struct(p);
			}
		}
	}

	plugsched_waits_forget();
	latest = !latest;
}

void plugsched_waits_forget(void)
{
	xa_destroy(&scans[latest]);
}
