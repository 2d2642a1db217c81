// SPDX-License-Identifier: GPL-2.0
/*
 * cpu.tag: core scheduling by cgroup. This file is part of core.c.
 *
 * A task's tag is the ID of the nearest tagged cpu css at or above its own, or
 * 0. The css is used, not sched_task_group, which may be an autogroup. A task
 * pins its css and so every ancestor, so an ID in use is not handed out again.
 *
 * Ordering
 *
 * core_tag_update_task() derives the tag afresh under the task's rq lock, so
 * the last call wins. It only has to be called after each change of its two
 * inputs, and one of two racing changes has to see the other:
 *
 *	cpu.tag write			move or fork
 *
 *	store tg->core_tagged		store p->cgroups, list p
 *	smp_mb()			smp_mb()
 *	load the task list, p->cgroups	load tg->core_tagged
 *
 * References
 *
 * Each tagged group and each tagged task keeps core scheduling enabled. Tasks
 * count for themselves, since an exiting task stays in rq->core_tree after it
 * has left the task list, where a write could have found it.
 */

/* Serializes writes to cpu.tag. */
static DEFINE_MUTEX(core_tag_mutex);

static struct task_group *core_tag_group(struct cgroup_subsys_state *css)
{
	return container_of(css, struct task_group, css);
}

static unsigned int core_tag_of(struct cgroup_subsys_state *css)
{
	for (; css->parent; css = css->parent) {
		if (READ_ONCE(core_tag_group(css)->core_tagged))
			return css->id;
	}

	return 0;
}

static unsigned int core_tag_due(struct task_struct *p)
{
	guard(rcu)();

	return core_tag_of(task_css(p, cpu_cgrp_id));
}

static void core_tag_set(struct rq *rq, struct task_struct *p, unsigned int tag)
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

/* Returns whether the tag has changed. */
static bool core_tag_update_task(struct task_struct *p)
{
	unsigned int old, tag;

	scoped_guard(task_rq_lock, p) {
		/* See "Ordering" above. */
		smp_mb__after_spinlock();

		old = p->core_tag;
		tag = core_tag_due(p);
		if (tag == old)
			return false;

		/* The group's reference outlives this lock by a grace period. */
		if (!old)
			atomic_inc(&sched_core_count);

		core_tag_set(scope.rq, p, tag);
	}

	if (!tag)
		sched_core_put();

	return true;
}

/* @p is in its cgroup, which may not be its parent's, and has yet to run. */
void core_tag_fork(struct task_struct *p)
{
	/* See "Ordering" above. */
	smp_mb();

	if (core_tag_due(p))
		core_tag_update_task(p);
}

static void core_tag_interrupt(void *unused)
{
}

/* Wait until @p is out of user mode. It reschedules before it returns there. */
static void core_tag_flush(struct task_struct *p)
{
	if (task_curr(p))
		smp_call_function_single(task_cpu(p), core_tag_interrupt, NULL, true);
}

void core_tag_move_task(struct task_struct *p)
{
	if (core_tag_update_task(p))
		core_tag_flush(p);
}

/*
 * Walk the task list, not the css: a css iterator can miss a task that moves
 * between two descendants, and skips zombies.
 */
static void core_tag_update_tasks(struct cgroup_subsys_state *css)
{
	struct task_struct *g, *p;

	/* See "Ordering" above. */
	smp_mb();

	guard(rcu)();

	for_each_process_thread(g, p) {
		if (!cgroup_is_descendant(task_css(p, cpu_cgrp_id)->cgroup, css->cgroup))
			continue;

		core_tag_update_task(p);
		core_tag_flush(p);
	}
}

static int cpu_tag_write_u64(struct cgroup_subsys_state *css, struct cftype *cft, u64 tagged)
{
	struct task_group *tg = core_tag_group(css);

	if (tagged > 1)
		return -EINVAL;

	guard(mutex)(&core_tag_mutex);

	if (tagged == tg->core_tagged)
		return 0;

	if (tagged)
		sched_core_get();

	WRITE_ONCE(tg->core_tag_changing, true);
	WRITE_ONCE(tg->core_tagged, tagged);
	core_tag_update_tasks(css);
	WRITE_ONCE(tg->core_tag_changing, false);

	if (!tagged) {
		/* Wait for core_tag_update_task() calls that still saw the tag. */
		synchronize_rcu();
		sched_core_put();
	}

	return 0;
}

static u64 cpu_tag_read_u64(struct cgroup_subsys_state *css, struct cftype *cft)
{
	return READ_ONCE(core_tag_group(css)->core_tagged);
}

static u64 cpu_tag_effective_read_u64(struct cgroup_subsys_state *css, struct cftype *cft)
{
	return core_tag_of(css);
}

void core_tag_offline_group(struct task_group *tg)
{
	struct cgroup *cgrp = tg->css.cgroup;
	char path[256];

	/* If the cgroup lives on, its tasks have just lost their isolation. */
	if (!tg->core_tagged || !(cgrp->self.flags & CSS_ONLINE))
		return;

	cgroup_path(cgrp, path, sizeof(path));
	pr_warn("sched: cpu.tag is lost with the cpu controller of cgroup %s\n", path);
}

/* No task has referred to @tg for a grace period. */
void core_tag_free_group(struct task_group *tg)
{
	if (tg->core_tagged)
		sched_core_put();
}
