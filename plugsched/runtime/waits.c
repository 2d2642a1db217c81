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

/*
 * A task's count of its wait first goes up to OVERDUE, as the fraction of its due
 * wait that has passed. What is due may thus change while it waits, and each
 * stretch is measured by what held then. From there on, it counts milliseconds.
 */
#define OVERDUE		BIT(30)
#define MAX_COUNT	(2 * OVERDUE - 1)

/* By PID: that count, above 32 bits of the switch count. */
static struct xarray scans[2] = { XARRAY_INIT(scans[0], 0), XARRAY_INIT(scans[1], 0) };
static unsigned int last_scan;

static unsigned long advance(unsigned long count, struct task_struct *p,
			     const struct plugsched_scan *scan)
{
	u64 due_ns;

	if (scan->any_cause)
		return min(max(count, OVERDUE) + scan->period_ms, MAX_COUNT);

	due_ns = plugsched_due_ns(p);
	if (due_ns == PLUGSCHED_FOR_EVER)
		return count;
	if (count >= OVERDUE)
		return min(count + scan->period_ms, MAX_COUNT);

	count += mul_u64_u64_div_u64((u64)scan->period_ms * NSEC_PER_MSEC, OVERDUE, due_ns);

	return min(count, OVERDUE);
}

/* Without the rq lock. One wrong answer costs or gains a task one scan. */
static bool is_waiting(struct task_struct *p)
{
	return task_on_rq_queued(p) && !READ_ONCE(p->on_cpu) && !compat_is_delayed(p);
}

static void visit(struct task_struct *p, const struct plugsched_scan *scan)
{
	u32 switches = READ_ONCE(p->nvcsw) + READ_ONCE(p->nivcsw);
	unsigned long count = 0;
	void *entry;

	if (!is_waiting(p))
		return;

	entry = xa_load(&scans[last_scan], p->pid);
	if (entry && lower_32_bits(xa_to_value(entry)) == switches) {
		count = advance(upper_32_bits(xa_to_value(entry)), p, scan);
		if (count >= OVERDUE)
			scan->fn(p, count - OVERDUE);
	}

	/* Reclaim could wait for a starved task. Without memory, the count restarts. */
	xa_store(&scans[!last_scan], p->pid, xa_mk_value(count << 32 | switches),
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
		if (!scan->any_cause)
			plugsched_dues_survey();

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
	last_scan = !last_scan;
}

void plugsched_waits_forget(void)
{
	xa_destroy(&scans[last_scan]);
}
