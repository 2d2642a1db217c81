// SPDX-License-Identifier: GPL-2.0
/*
 * Lend starved tasks a real-time priority, so that a rollback can finish.
 *
 * A rollback waits for whoever is inside the scheduler's code, holds a mutex
 * that it needs, or drives an RCU grace period. Mutexes do not tell who that
 * is, so every starved task gets a turn, kernel threads first. Any of them may
 * be a hog, and so keeps the priority only until it has run.
 *
 * Only the guard's watching thread comes here.
 */
#include <linux/sched/rt.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <uapi/linux/sched/types.h>

#include "runtime.h"

#define KTHREAD_WAIT_MS		40
#define TASK_WAIT_MS		500

struct loan {
	struct list_head	node;
	struct task_struct	*task;
	struct sched_attr	own;
	unsigned long		switches;
};

static LIST_HEAD(wanted);
static LIST_HEAD(lent);

static bool is_kthread(struct task_struct *p)
{
	return p->flags & PF_KTHREAD;
}

static unsigned int lent_priority(struct task_struct *p)
{
	return PLUGSCHED_UNDO_PRIO - (is_kthread(p) ? 1 : 2);
}

/* Under RCU, so the change itself has to wait. */
static void want(struct task_struct *p, unsigned int waited_ms)
{
	struct loan *loan;

	if (waited_ms < (is_kthread(p) ? KTHREAD_WAIT_MS : TASK_WAIT_MS) ||
	    p->policy == SCHED_DEADLINE || p->rt_priority >= lent_priority(p))
		return;

	loan = kzalloc(sizeof(*loan), GFP_ATOMIC | __GFP_NOWARN);
	if (!loan)
		return;

	loan->task = get_task_struct(p);
	list_add_tail(&loan->node, &wanted);
}

static void lend(struct loan *loan)
{
	struct task_struct *p = loan->task;
	struct sched_attr attr = {
		.sched_policy	= SCHED_FIFO,
		.sched_priority	= lent_priority(p),
		.sched_flags	= SCHED_FLAG_RESET_ON_FORK,
	};
	u64 timer_slack_ns = p->timer_slack_ns;

	loan->own = (struct sched_attr){
		.sched_policy	= p->policy,
		.sched_priority	= p->rt_priority,
		.sched_flags	= p->sched_reset_on_fork ? SCHED_FLAG_RESET_ON_FORK : 0,
		.sched_runtime	= compat_custom_slice(p),
	};
	loan->switches = p->nvcsw + p->nivcsw;

	sched_setattr_nocheck(p, &attr);
	/* A real-time policy clears this, and a child would take that for its default. */
	p->timer_slack_ns = timer_slack_ns;
	list_move_tail(&loan->node, &lent);
}

static void take_back(struct loan *loan)
{
	struct task_struct *p = loan->task;

	/* Whoever has set another policy meanwhile has the last word. */
	if (p->policy == SCHED_FIFO && p->rt_priority == lent_priority(p) &&
	    !(p->flags & PF_EXITING)) {
		loan->own.sched_nice = task_nice(p);
		sched_setattr_nocheck(p, &loan->own);
	}

	list_del(&loan->node);
	put_task_struct(p);
	kfree(loan);
}

static bool has_had_its_turn(struct loan *loan)
{
	struct task_struct *p = loan->task;

	/* An answer that is out of date lengthens the turn by one round. */
	return data_race(p->on_cpu || p->nvcsw + p->nivcsw != loan->switches);
}

/* One round, @elapsed_ms after the previous one. Returns how many loans it made. */
unsigned int plugsched_rescue(unsigned int elapsed_ms)
{
	struct plugsched_scan scan = { .period_ms = elapsed_ms, .any_cause = true, .fn = want };
	struct loan *loan, *next;
	unsigned int count;

	list_for_each_entry_safe(loan, next, &lent, node) {
		if (has_had_its_turn(loan))
			take_back(loan);
	}

	plugsched_waits_scan(&scan);
	count = list_count_nodes(&wanted);

	list_for_each_entry_safe(loan, next, &wanted, node)
		lend(loan);

	return count;
}

void plugsched_rescue_end(void)
{
	struct loan *loan, *next;

	list_for_each_entry_safe(loan, next, &lent, node)
		take_back(loan);
}
