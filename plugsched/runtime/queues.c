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

/*
 * Walk the queues, not the task list: that has sleepers, but lacks tasks in the
 * last stretch of their exit. @fn may dequeue its task.
 *
 * rq->cfs_tasks includes throttled and delayed tasks. A throttled deadline task
 * is in no queue, and its timer enqueues it with the scheduler of that moment. The
 * same goes for a fair task on the limbo list of a throttled group, since Linux 6.18.
 *
 * All CPUs are stopped, and each changes only its own queue: no lock is needed.
 */
void plugsched_visit_queued(void (*fn)(struct task_struct *p, void *arg), void *arg)
{
	struct task_struct *p, *next;
	struct rq *rq = this_rq();
	struct rb_node *node;
	unsigned int prio;

	for (node = rb_first_cached(&rq->dl.root); node; ) {
		struct sched_dl_entity *dl_se = rb_entry(node, struct sched_dl_entity, rb_node);

		node = rb_next(node);
		if (!compat_is_server(dl_se))
			fn(container_of(dl_se, struct task_struct, dl), arg);
	}

	for_each_set_bit(prio, rq->rt.active.bitmap, MAX_RT_PRIO) {
		list_for_each_entry_safe(p, next, &rq->rt.active.queue[prio], rt.run_list)
			fn(p, arg);
	}

	list_for_each_entry_safe(p, next, &rq->cfs_tasks, se.group_node)
		fn(p, arg);
}

#if defined(CONFIG_FAIR_GROUP_SCHED) && COMPAT_DELAYS_GROUPS
/* All that is left in @top are groups, down to those whose dequeue was delayed. */
static void drain(struct cfs_rq *top)
{
	/* Dequeuing one can delay its parent. */
	while (top->load.weight) {
		struct sched_entity *se = __pick_first_entity(top);

		while (se && se->my_q && se->my_q->load.weight)
			se = __pick_first_entity(se->my_q);
		if (WARN_ON_ONCE(!se || !se->sched_delayed))
			return;

		dequeue_entities(this_rq(), se, DEQUEUE_SLEEP | DEQUEUE_DELAYED);
	}
}

static void dequeue_delayed_groups(struct rq *rq)
{
	drain(&rq->cfs);
	plugsched_visit_throttled(drain);
}
#else
static void dequeue_delayed_groups(struct rq *rq) { }
#endif

/* A dequeued task has no use for se.group_node, so nothing is allocated. */
static void dequeue_one(struct task_struct *p, void *tasks)
{
	compat_dequeue_task(this_rq(), p, DEQUEUE_FLAGS);
	list_add(&p->se.group_node, tasks);
}

/* Returns how many tasks are now on @tasks. */
unsigned int plugsched_dequeue_all(struct list_head *tasks)
{
	struct rq *rq = this_rq();

	guard(rq_lock)(rq);

	update_rq_clock(rq);
	plugsched_visit_queued(dequeue_one, tasks);
	dequeue_delayed_groups(rq);
	compat_stop_servers(rq);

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
		compat_enqueue_task(rq, p, ENQUEUE_FLAGS);
	}

	compat_settle_weights(rq);
}
