// SPDX-License-Identifier: GPL-2.0
/*
 * cpu.tag: core scheduling by cgroup.
 *
 * A cgroup is a tenant if it has CGRP_CORE_TAG, or its parent has
 * CGRP_CORE_TAG_CHILDREN. Both are flags of the cgroup and no controller's
 * state, because a manager such as systemd disables controllers as it sees fit.
 * A new child needs no setting up, and so is a tenant before it can have tasks.
 *
 * A task belongs to the nearest tenant at or above its cgroup. Tenants go by the
 * low half of their cgroup ID, which kernfs keeps unique for as long as the
 * cgroup is not freed. A task pins its cgroup and so every ancestor.
 *
 * The cpu controller's v1 hierarchy can have tenants beside those of v2. Its
 * number is the upper half of a tag, so that tasks have to agree in both.
 *
 * Ordering
 *
 * sched_core_tag_update() has to be called after each change of a task's cgroup
 * and of the flags above it. One of two racing changes has to see the other:
 *
 *	write				fork
 *
 *	store the flag			list p in its css_set
 *	smp_mb()			smp_mb()
 *	load the css_sets' tasks	load the flag
 *
 * Writes and moves exclude each other through cgroup_mutex.
 *
 * A write does not find a task that is past cgroup_exit(). That one keeps its
 * tag, and runs no user code again.
 *
 * References
 *
 * Each of the two flags keeps core scheduling enabled while its cgroup lives.
 */
#include <linux/sched/core_tag.h>
#include <linux/smp.h>

#include "cgroup-internal.h"

static bool core_tag_imposed(struct cgroup *cgrp)
{
	return test_bit(CGRP_CORE_TAG_CHILDREN, &cgroup_parent(cgrp)->flags);
}

static u64 core_tag_of_cgroup(struct cgroup *cgrp)
{
	for (; cgroup_parent(cgrp); cgrp = cgroup_parent(cgrp)) {
		u64 id = lower_32_bits(cgroup_id(cgrp));

		if (test_bit(CGRP_CORE_TAG, &cgrp->flags) || core_tag_imposed(cgrp))
			return cgroup_on_dfl(cgrp) ? id : id << 32;
	}

	return 0;
}

/* The tag that @p should have. */
u64 cgroup_core_tag_of(struct task_struct *p)
{
	struct cgroup_subsys_state *css;
	struct css_set *cset;
	u64 tag;

	guard(rcu)();

	cset = task_css_set(p);
	tag = core_tag_of_cgroup(cset->dfl_cgrp);

	/* Only the root css ever changes its hierarchy. */
	css = cset->subsys[cpu_cgrp_id];
	if (css->parent && !cgroup_on_dfl(css->cgroup))
		tag |= core_tag_of_cgroup(css->cgroup);

	return tag;
}

/* @p is in its cgroup, which may not be its parent's, and has yet to run. */
void cgroup_core_tag_fork(struct task_struct *p)
{
	/* See "Ordering" above. */
	smp_mb();

	if (cgroup_core_tag_of(p))
		sched_core_tag_update(p);
}

/* A task that is to change its tag reschedules before it returns to user mode. */
static void core_tag_interrupt(void *unused)
{
}

/* The tasks of @tset are in their new cgroups. */
void cgroup_core_tag_migrate(struct cgroup_taskset *tset)
{
	struct cgroup_subsys_state *css;
	struct task_struct *p;

	lockdep_assert_held(&cgroup_mutex);

	tset->ssid = cpu_cgrp_id;
	cgroup_taskset_for_each(p, css, tset) {
		if (cgroup_core_tag_of(p) != p->core_tag && sched_core_tag_update(p) &&
		    task_curr(p))
			smp_call_function_single(task_cpu(p), core_tag_interrupt, NULL, true);
	}
}

/* Add the CPUs on which the tasks of @css itself are running to @cpus. */
static void core_tag_update_css(struct cgroup_subsys_state *css, struct cpumask *cpus)
{
	struct css_task_iter it;
	struct task_struct *p;

	css_task_iter_start(css, 0, &it);
	while ((p = css_task_iter_next(&it))) {
		sched_core_tag_update(p);
		if (task_curr(p))
			__cpumask_set_cpu(task_cpu(p), cpus);
		cond_resched();
	}
	css_task_iter_end(&it);
}

static void core_tag_change(struct cgroup *cgrp, int flag)
{
	static struct cpumask cpus;
	struct cgroup_subsys_state *css;

	lockdep_assert_held(&cgroup_mutex);

	cpumask_clear(&cpus);

	set_bit(CGRP_CORE_TAG_CHANGING, &cgrp->flags);
	change_bit(flag, &cgrp->flags);

	/* See "Ordering" above. */
	smp_mb__after_atomic();

	css_for_each_descendant_pre(css, &cgrp->self) {
		core_tag_update_css(css, &cpus);
		cond_resched();
	}

	on_each_cpu_mask(&cpus, core_tag_interrupt, NULL, true);
	clear_bit(CGRP_CORE_TAG_CHANGING, &cgrp->flags);
}

/* Returns the old value, or an error. */
static int core_tag_exchange(struct kernfs_node *kn, int flag, bool value)
{
	struct cgroup *cgrp = cgroup_kn_lock_live(kn, false);
	bool old;

	if (!cgrp)
		return -ENODEV;

	old = test_bit(flag, &cgrp->flags);
	if (value != old)
		core_tag_change(cgrp, flag);

	cgroup_kn_unlock(kn);

	return old;
}

ssize_t cpu_tag_write(struct kernfs_open_file *of, char *buf, size_t nbytes, loff_t off)
{
	u64 value;
	int ret;

	ret = kstrtou64(buf, 0, &value);
	if (ret)
		return ret;
	if (value > 1)
		return -EINVAL;

	if (value)
		sched_core_tag_get();

	ret = core_tag_exchange(of->kn, of_cft(of)->private, value);

	/* Wait for sched_core_tag_update() calls that still saw the flag. */
	if (!value && ret > 0)
		synchronize_rcu();

	/* A flag that has been set takes over the reference, and gives it back when cleared. */
	if (value ? ret : ret > 0)
		sched_core_tag_put();

	return ret < 0 ? ret : nbytes;
}

u64 cpu_tag_read_u64(struct cgroup_subsys_state *css, struct cftype *cft)
{
	return test_bit(cft->private, &css->cgroup->flags);
}

u64 cpu_tag_effective_read_u64(struct cgroup_subsys_state *css, struct cftype *cft)
{
	return core_tag_of_cgroup(css->cgroup);
}

/*
 * Does @cgrp lie in a tenant that its parent has imposed? A cgroup namespace
 * there is a delegation boundary for moves even without nsdelegate, or its root
 * could pull another tenant's tasks in.
 */
bool cgroup_core_tag_confined(struct cgroup *cgrp)
{
	for (; cgroup_parent(cgrp); cgrp = cgroup_parent(cgrp)) {
		if (core_tag_imposed(cgrp))
			return true;
	}

	return false;
}

/*
 * @cgrp is empty, and no task can enter it any more, so nothing will be tagged
 * through it again. It may stay allocated for much longer.
 */
void cgroup_core_tag_destroy(struct cgroup *cgrp)
{
	lockdep_assert_held(&cgroup_mutex);

	if (test_bit(CGRP_CORE_TAG, &cgrp->flags))
		sched_core_tag_put();
	if (test_bit(CGRP_CORE_TAG_CHILDREN, &cgrp->flags))
		sched_core_tag_put();
}
