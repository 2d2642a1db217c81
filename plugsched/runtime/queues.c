// SPDX-License-Identifier: GPL-2.0
/*
 * Empty the local run queue with one scheduler and fill it with another.
 *
 * Calls go through the entries in vmlinux, so they reach whichever scheduler
 * the text leads to at the time. The stopper is the current task and stays.
 *
 * set_rq_offline() and set_rq_online() are not used: they would reset tunables
 * and unthrottle groups.
 */
#include "internals.h"
#include "runtime.h"

/* As for a move between groups: accounting, lag and deadlines are kept. */
#define DEQUEUE_FLAGS	(DEQUEUE_SAVE | DEQUEUE_MOVE | DEQUEUE_NOCLOCK)
#define ENQUEUE_FLAGS	(ENQUEUE_RESTORE | ENQUEUE_MOVE | ENQUEUE_NOCLOCK | ENQUEUE_HEAD)

typedef void (*task_fn_t)(struct task_struct *p, void *arg);

static void for_each_rt_task(struct rt_rq *rt_rq, task_fn_t fn, void *arg)
{
	struct sched_rt_entity *rt_se, *next;
	unsigned int prio;

	for_each_set_bit(prio, rt_rq->active.bitmap, MAX_RT_PRIO) {
		list_for_each_entry_safe(rt_se, next, &rt_rq->active.queue[prio], run_list) {
#ifdef CONFIG_RT_GROUP_SCHED
			if (rt_se->my_q)
				continue;
#endif
			fn(container_of(rt_se, struct task_struct, rt), arg);
		}
	}
}

/*
 * Walk the queues, not the task list: that has sleepers, but lacks tasks in the
 * last stretch of their exit. @fn may dequeue its task.
 *
 * rq->cfs_tasks includes throttled and delayed tasks. A throttled deadline task
 * is in no queue, and its timer enqueues it with the scheduler of that moment.
 */
static void for_each_queued(struct rq *rq, task_fn_t fn, void *arg)
{
	struct task_group __maybe_unused *tg;
	struct task_struct *p, *next;
	struct rb_node *node;

	for (node = rb_first_cached(&rq->dl.root); node; ) {
		struct sched_dl_entity *dl_se = rb_entry(node, struct sched_dl_entity, rb_node);

		node = rb_next(node);
		if (!dl_se->dl_server)
			fn(container_of(dl_se, struct task_struct, dl), arg);
	}

#ifdef CONFIG_RT_GROUP_SCHED
	list_for_each_entry_rcu(tg, &task_groups, list, irqs_disabled()) {
		if (tg != &root_task_group && !task_group_is_autogroup(tg))
			for_each_rt_task(tg->rt_rq[cpu_of(rq)], fn, arg);
	}
#endif
	for_each_rt_task(&rq->rt, fn, arg);

	list_for_each_entry_safe(p, next, &rq->cfs_tasks, se.group_node)
		fn(p, arg);
}

/* All CPUs are stopped and none changes a queue yet, so this needs no lock. */
void plugsched_for_each_queued(task_fn_t fn, void *arg)
{
	for_each_queued(this_rq(), fn, arg);
}

/* A dequeued task has no use for se.group_node, so nothing is allocated. */
static void dequeue_one(struct task_struct *p, void *tasks)
{
	dequeue_task(this_rq(), p, DEQUEUE_FLAGS);
	list_add(&p->se.group_node, tasks);
}

/* Returns how many tasks are now on @tasks. */
unsigned int plugsched_dequeue_all(struct list_head *tasks)
{
	struct rq *rq = this_rq();

	guard(rq_lock)(rq);

	update_rq_clock(rq);
	for_each_queued(rq, dequeue_one, tasks);

	/* Groups whose dequeue was delayed leave when they are picked. */
	if (rq->cfs.nr_running)
		WARN_ON_ONCE(fair_sched_class.pick_task(rq));

	/* The first fair task to come back starts it again. */
	if (!RB_EMPTY_NODE(&rq->fair_server.rb_node))
		dl_server_stop(&rq->fair_server);

	WARN_ON_ONCE(rq->nr_running != 1);

	return list_count_nodes(tasks);
}

/*
 * Last out, first in. Each task thus meets the queue that it left, which
 * restores its lag, and with ENQUEUE_HEAD its place among real-time tasks.
 */
void plugsched_enqueue_all(struct list_head *tasks)
{
	struct task_struct *p, *next;
	struct rq *rq = this_rq();

	guard(rq_lock)(rq);

	update_rq_clock(rq);
	list_for_each_entry_safe(p, next, tasks, se.group_node) {
		list_del_init(&p->se.group_node);
		enqueue_task(rq, p, ENQUEUE_FLAGS);
	}
}
