// SPDX-License-Identifier: GPL-2.0
/*
 * Round robin in place of EEVDF. This file is part of fair.c.
 *
 * Each queue is a circular list, in the memory that held the tree. An entity
 * joins at the back, and runs for one slice when it gets to the front. Weights
 * count for nothing. Either structure would crash on the other's pointers, so
 * only the rebuild of the queues gets from one to the other and back.
 *
 * Virtual time only marks the end of a slice. It is no longer weighted, or the
 * clocks of light and heavy entities would drift apart until their sum overflows.
 *
 * The list itself saves little. Most instructions go into sleeping and waking, and
 * into EEVDF's accounts. So a sleeper always keeps its place until it gets to the
 * front, and a task that wakes another to wait for it hands over the rest of its turn.
 * Load is tracked once in each of its periods, not at each switch. And there is no
 * lag: a rollback finds zero for all.
 */
#define TINY_KEEPS_LAG		false
#define TINY_SORTS_TASKS	false	/* by their last turn, for the load balancer */
#define TINY_LOAD_PERIOD_NS	BIT(20)

#define tiny_front(cfs_rq)	((cfs_rq)->tasks_timeline.rb_leftmost)
#define tiny_next		rb_right
#define tiny_prev		rb_left

/* The next update counts this stretch by the state of then. That error soon decays. */
static __always_inline bool tiny_load_is_fresh(struct sched_entity *se, u64 now)
{
	return se->avg.last_update_time && now - se->avg.last_update_time < TINY_LOAD_PERIOD_NS;
}

static void tiny_add(struct cfs_rq *cfs_rq, struct sched_entity *se)
{
	struct rb_node *node = &se->run_node, *front = tiny_front(cfs_rq);

	/* The group above takes its slice from this, and keeps it after a rollback. */
	se->min_slice = se->slice;

	/* EEVDF and a change of weight both stretch a deadline. */
	if ((s64)(se->deadline - se->vruntime) > (s64)se->slice)
		se->deadline = se->vruntime + se->slice;

	if (!front) {
		node->tiny_next = node;
		node->tiny_prev = node;
		tiny_front(cfs_rq) = node;
		return;
	}

	node->tiny_next = front;
	node->tiny_prev = front->tiny_prev;
	node->tiny_prev->tiny_next = node;
	front->tiny_prev = node;
}

static void tiny_del(struct cfs_rq *cfs_rq, struct sched_entity *se)
{
	struct rb_node *node = &se->run_node;

	node->tiny_prev->tiny_next = node->tiny_next;
	node->tiny_next->tiny_prev = node->tiny_prev;

	if (tiny_front(cfs_rq) == node)
		tiny_front(cfs_rq) = node->tiny_next == node ? NULL : node->tiny_next;
}

/* @pse jumps the queue, but only for what is left of the slice of @se, which has woken it. */
static bool tiny_hand_over(struct cfs_rq *cfs_rq, struct sched_entity *se,
			   struct sched_entity *pse, int wake_flags)
{
	if (!(wake_flags & WF_SYNC) || rq_of(cfs_rq) != this_rq() || se != cfs_rq->curr ||
	    !pse->on_rq || pse->sched_delayed || !protect_slice(se))
		return false;

	tiny_del(cfs_rq, pse);
	tiny_add(cfs_rq, pse);
	tiny_front(cfs_rq) = &pse->run_node;
	pse->deadline = pse->vruntime + (se->deadline - se->vruntime);
	cancel_protect_slice(se);

	return true;
}

/* The running entity is not in the list. It goes to the back when it is put away. */
static struct sched_entity *tiny_pick(struct cfs_rq *cfs_rq)
{
	struct sched_entity *front = __pick_first_entity(cfs_rq), *curr = cfs_rq->curr;

	if (curr && curr->on_rq && (!front || (protect_slice(curr) && !curr->sched_delayed)))
		return curr;

	return front;
}
