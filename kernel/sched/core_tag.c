// SPDX-License-Identifier: GPL-2.0
/*
 * The scheduler's half of cpu.tag. This file is part of core.c.
 *
 * Each tagged task keeps core scheduling enabled by itself, since an exiting
 * one stays in rq->core_tree after it has left its cgroup.
 */

/* Keep core scheduling enabled for a cgroup that tags tasks. This may sleep. */
void sched_core_tag_get(void)
{
	sched_core_get();
}

void sched_core_tag_put(void)
{
	sched_core_put();
}

static void core_tag_set(struct rq *rq, struct task_struct *p, u64 tag)
{
	bool queued = task_on_rq_queued(p);

	/* This also voids a pick that a sibling made under the old tag. */
	if (queued)
		sched_core_dequeue(rq, p, DEQUEUE_SAVE);

	WRITE_ONCE(p->core_tag, tag);

	if (queued)
		sched_core_enqueue(rq, p);

	/* @p may have to stop, or be the reason that its CPU is forced idle. */
	if (task_on_cpu(rq, p) || (queued && rq->curr == rq->idle))
		resched_curr(rq);
}

/**
 * sched_core_tag_update - give a task the tag that its cgroups call for
 * @p: the task
 *
 * The tag is derived afresh under the task's rq lock, so the last call wins.
 * If @p is running, it keeps its core until it next enters the kernel.
 *
 * Return: whether the tag has changed.
 */
bool sched_core_tag_update(struct task_struct *p)
{
	u64 old, tag;

	scoped_guard(task_rq_lock, p) {
		/* See "Ordering" in kernel/cgroup/core_tag.c. */
		smp_mb__after_spinlock();

		old = p->core_tag;
		tag = cgroup_core_tag_of(p);
		if (tag == old)
			return false;

		/* The cgroup's reference outlives this lock. */
		if (!old)
			atomic_inc(&sched_core_count);

		core_tag_set(scope.rq, p, tag);
	}

	if (!tag)
		sched_core_put();

	return true;
}
