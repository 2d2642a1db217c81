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
 *	cpu.tag write			fork
 *
 *	store tg->core_tagged		list p in its css_set
 *	smp_mb()			smp_mb()
 *	load the css_sets' tasks	load tg->core_tagged
 *
 * A move and the walk of a write exclude each other through cgroup_mutex.
 *
 * A write does not find a task that is past cgroup_exit(). That one keeps its
 * tag, and runs no user code again.
 *
 * References
 *
 * Each tagged group and each tagged task keeps core scheduling enabled. Tasks
 * count for themselves, since an exiting task stays in rq->core_tree after it
 * has left its cgroup, where a write could have found it.
 */

/* Serializes writes to cpu.tag. cgroup_mutex nests inside. */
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

void core_tag_move_task(struct task_struct *p)
{
	/* Wait until @p is out of user mode. It reschedules before it returns there. */
	if (core_tag_update_task(p) && task_curr(p))
		smp_call_function_single(task_cpu(p), core_tag_interrupt, NULL, true);
}

/* Add the CPUs on which the tasks of @css itself are running to @cpus. */
static void core_tag_update_css(struct cgroup_subsys_state *css, struct cpumask *cpus)
{
	struct css_task_iter it;
	struct task_struct *p;

	css_task_iter_start(css, 0, &it);
	while ((p = css_task_iter_next(&it))) {
		core_tag_update_task(p);
		if (task_curr(p))
			__cpumask_set_cpu(task_cpu(p), cpus);
		cond_resched();
	}
	css_task_iter_end(&it);
}

static void core_tag_update_tasks(struct cgroup_subsys_state *root)
{
	static struct cpumask cpus;
	struct cgroup_subsys_state *css;

	/* The walk would miss a task that moves, even if it keeps its cpu css. */
	guard(mutex)(&cgroup_mutex);

	cpumask_clear(&cpus);

	/* See "Ordering" above. */
	smp_mb();

	css_for_each_descendant_pre(css, root)
		core_tag_update_css(css, &cpus);

	/* Get those tasks out of user mode. They reschedule before they return there. */
	on_each_cpu_mask(&cpus, core_tag_interrupt, NULL, true);
}

static void core_tag_write(struct cgroup_subsys_state *css, bool tagged)
{
	struct task_group *tg = core_tag_group(css);

	guard(mutex)(&core_tag_mutex);

	if (tagged == tg->core_tagged)
		return;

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
}

static ssize_t cpu_tag_write(struct kernfs_open_file *of, char *buf, size_t nbytes, loff_t off)
{
	struct cgroup_subsys_state *css = of_css(of);
	u64 tagged;
	int ret;

	ret = kstrtou64(buf, 0, &tagged);
	if (ret)
		return ret;
	if (tagged > 1)
		return -EINVAL;

	/* Whoever removes this file waits for its writers, and holds cgroup_mutex. */
	css_get(css);
	kernfs_break_active_protection(of->kn);

	core_tag_write(css, tagged);

	kernfs_unbreak_active_protection(of->kn);
	css_put(css);

	return nbytes;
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
