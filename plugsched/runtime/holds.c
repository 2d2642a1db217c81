// SPDX-License-Identifier: GPL-2.0
/*
 * Move tasks out of replaced functions in which they would wait without limit.
 *
 * As the freezer does, this ends the wait with a signal that is never delivered.
 * The task is held on its way to user mode, where it has no lock, and no retired
 * code on its stack. After the switch its system call starts again.
 *
 * The list is used under klp_mutex. Nobody waits for a task that has been let go,
 * since a failed scheduler may not run it, until the module itself has to go.
 */
#include <linux/delay.h>
#include <linux/refcount.h>
#include <linux/sched/signal.h>
#include <linux/task_work.h>
#include <linux/wait_bit.h>

#include "runtime.h"

#define ARRIVAL_MS	20

/* A kernel thread has no system call to start again, and a signal would cut a core dump short. */
#define PF_IMMOVABLE	(PF_KTHREAD | PF_EXITING | PF_DUMPCORE)

struct hold {
	struct callback_head	work;
	struct list_head	node;
	struct task_struct	*task;
	refcount_t		users;		/* the list and the work */
	bool			is_over;
};

static LIST_HEAD(holds);
static atomic_t nr_holds, nr_on_their_way;
static bool has_held;

static void hold_put(struct hold *hold)
{
	if (!refcount_dec_and_test(&hold->users))
		return;

	kfree(hold);
	if (atomic_dec_and_test(&nr_holds))
		wake_up_var(&nr_holds);
}

static void wait_for_switch(struct callback_head *work)
{
	struct hold *hold = container_of(work, struct hold, work);

	atomic_dec(&nr_on_their_way);

	for (;;) {
		/* Pairs with the barrier in the wakeup of let_go(). */
		set_current_state(TASK_IDLE);
		if (READ_ONCE(hold->is_over) || (current->flags & PF_EXITING))
			break;
		schedule();
	}
	__set_current_state(TASK_RUNNING);

	hold_put(hold);
}

/* Without memory the task stays where it is, and the switch is busy. */
static bool add_hold(struct task_struct *p)
{
	struct hold *hold = kzalloc(sizeof(*hold), GFP_NOWAIT | __GFP_NOWARN);

	if (!hold)
		return false;

	init_task_work(&hold->work, wait_for_switch);
	refcount_set(&hold->users, 2);
	if (task_work_add(p, &hold->work, TWA_NONE)) {
		kfree(hold);
		return false;
	}

	/* The list's reference keeps it alive, so the counts may come late. */
	atomic_inc(&nr_holds);
	atomic_inc(&nr_on_their_way);
	hold->task = get_task_struct(p);
	list_add_tail(&hold->node, &holds);
	has_held = true;

	return true;
}

static int waits_in_retired_code(struct task_struct *p, void *arg)
{
	const struct plugsched_switch *sw = arg;
	unsigned long address = task_curr(p) ? 0 : plugsched_stacks_obstacle(p, sw);

	return address && (plugsched_waits_at(address) ||
			   (sw->from_waits_at && sw->from_waits_at(address)));
}

/* While @p cannot run, or the signal might hit a later call that does not start again. */
static int signal_if_waiting(struct task_struct *p, void *sw)
{
	if (!waits_in_retired_code(p, sw))
		return 0;

	set_tsk_thread_flag(p, TIF_NOTIFY_SIGNAL);

	return 1;
}

static bool hold_task(struct task_struct *p, struct plugsched_switch *sw)
{
	if ((p->flags & PF_IMMOVABLE) || !task_call_func(p, waits_in_retired_code, sw) ||
	    !add_hold(p))
		return false;

	if (task_call_func(p, signal_if_waiting, sw))
		wake_up_state(p, TASK_INTERRUPTIBLE);

	return true;
}

static bool is_work(struct callback_head *work, void *wanted)
{
	return work == wanted;
}

static void let_go(struct hold *hold)
{
	if (task_work_cancel_match(hold->task, is_work, &hold->work)) {
		atomic_dec(&nr_on_their_way);
		refcount_dec(&hold->users);
	} else {
		WRITE_ONCE(hold->is_over, true);
		wake_up_state(hold->task, TASK_NOLOAD);
	}

	put_task_struct(hold->task);
	list_del(&hold->node);
	hold_put(hold);
	cond_resched();
}

/* Hold the tasks that wait in retired code now. It returns when no more of them arrive. */
void plugsched_holds_take(struct plugsched_switch *sw)
{
	struct task_struct *g, *p;
	struct hold *hold, *next;
	int left, before = 0;

	if (!plugsched_nr_waits && !sw->from_waits_at)
		return;

	/* A vCPU runs its work inside such a function, and so may have been held there. */
	list_for_each_entry_safe(hold, next, &holds, node) {
		if (task_call_func(hold->task, waits_in_retired_code, sw))
			let_go(hold);
	}

	scoped_guard(rcu) {
		for_each_process_thread(g, p)
			sw->nr_held += hold_task(p, sw);
	}

	while ((left = atomic_read(&nr_on_their_way)) && left != before) {
		before = left;
		msleep(ARRIVAL_MS);
	}
}

void plugsched_holds_release(void)
{
	struct hold *hold, *next;

	list_for_each_entry_safe(hold, next, &holds, node)
		let_go(hold);
}

/* Before the module goes. A task may be preempted in its last instructions here. */
void plugsched_holds_exit(void)
{
	wait_var_event(&nr_holds, !atomic_read(&nr_holds));
	if (has_held)
		synchronize_rcu_tasks();
}
