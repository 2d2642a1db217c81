/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The fair queue of a test scheduler: a list in order of vruntime, in the
 * memory that held the tree. Either structure crashes on the other's pointers,
 * so only a complete rebuild gets from one to the other and back.
 */
#include <plugsched.h>

#include "series.h"

#define RING_POISON	((struct rb_node *)LIST_POISON1)

static void ring_add(struct cfs_rq *cfs_rq, struct sched_entity *se)
{
	struct rb_node **link = &cfs_rq->tasks_timeline.rb_leftmost;

	WARN_ON_ONCE(cfs_rq->tasks_timeline.rb_root.rb_node);

	while (*link && (s64)(__node_2_se(*link)->vruntime - se->vruntime) <= 0)
		link = &(*link)->rb_right;

#if SINCE(6, 12)
	se->min_slice = se->slice;
#endif
	se->run_node.rb_left = RING_POISON;
	se->run_node.rb_right = *link;
	*link = &se->run_node;
}

static void ring_del(struct cfs_rq *cfs_rq, struct sched_entity *se)
{
	struct rb_node **link = &cfs_rq->tasks_timeline.rb_leftmost;

	while (*link != &se->run_node)
		link = &(*link)->rb_right;

	*link = se->run_node.rb_right;
}

static inline struct sched_entity *ring_pick(struct cfs_rq *cfs_rq)
{
	struct sched_entity *first = __pick_first_entity(cfs_rq), *curr = cfs_rq->curr;

	if (curr && curr->on_rq && (!first || (s64)(curr->vruntime - first->vruntime) < 0))
		return curr;

	return first;
}

/* The same name as in witness.c, with a value that tells them apart. */
static int ring_id = 42;
static struct ctl_table_header *ring_header;

static struct ctl_table ring_sysctls[] = {
	{
		.procname	= "sched_test",
		.data		= &ring_id,
		.maxlen		= sizeof(ring_id),
		.mode		= 0444,
		.proc_handler	= proc_dointvec,
	},
	END_OF_SYSCTLS
};

void plugsched_started(void)
{
	ring_header = register_sysctl("kernel", ring_sysctls);
}

void plugsched_teardown(void)
{
	unregister_sysctl_table(ring_header);
	ring_header = NULL;
}
