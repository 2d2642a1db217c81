// SPDX-License-Identifier: GPL-2.0
/*
 * Borrowed virtual time, after Duda and Cheriton. This file is part of fair.c.
 *
 * A cgroup with cpu.bvt_warp_us set is picked ahead of all others, for as long
 * as it is no more than that much CPU time ahead of its fair share. It is
 * charged as usual, so it pays back what it borrows, and a hog gains nothing.
 *
 * The picks read the list of marked groups under RCU. A group leaves the list a
 * grace period before it is freed.
 */
#include <plugsched.h>

#define BVT_MAX_GROUPS		32	/* each pick looks at them all */
#define BVT_MAX_WARP_US		100000

struct bvt_group {
	struct list_head	node;
	struct task_group	*tg;
	u64			warp_ns;
	struct rcu_head		rcu;
};

static LIST_HEAD(bvt_groups);
static DEFINE_SPINLOCK(bvt_lock);

/* Whether @se is runnable, and at most @warp ahead of its fair share. */
static bool bvt_may_borrow(struct sched_entity *se, u64 warp)
{
	return se->on_rq && !se->sched_delayed &&
	       vruntime_eligible(cfs_rq_of(se), se->vruntime - warp);
}

/* The entity of @cfs_rq that leads down to @group, if each one on the way may borrow. */
static struct sched_entity *bvt_borrower(struct bvt_group *group, struct cfs_rq *cfs_rq)
{
	struct sched_entity *se = group->tg->se[cpu_of(rq_of(cfs_rq))];

	if (!group_cfs_rq(se)->h_nr_runnable)
		return NULL;

	for_each_sched_entity(se) {
		if (!bvt_may_borrow(se, calc_delta_fair(group->warp_ns, se)))
			break;

		if (cfs_rq_of(se) == cfs_rq)
			return se;
	}

	return NULL;
}

/* Of several borrowers, the one that is least ahead. NULL leaves it to the usual pick. */
static struct sched_entity *bvt_pick(struct cfs_rq *cfs_rq)
{
	struct sched_entity *best = NULL;
	struct bvt_group *group;

	list_for_each_entry_rcu(group, &bvt_groups, node, rcu_read_lock_sched_held()) {
		struct sched_entity *se = bvt_borrower(group, cfs_rq);

		if (se && (!best || (s64)(se->vruntime - best->vruntime) < 0))
			best = se;
	}

	return best;
}

static struct bvt_group *bvt_find(struct task_group *tg)
{
	struct bvt_group *group;

	list_for_each_entry(group, &bvt_groups, node) {
		if (group->tg == tg)
			return group;
	}

	return NULL;
}

static void bvt_remove(struct bvt_group *group)
{
	if (group) {
		list_del_rcu(&group->node);
		kfree_rcu(group, rcu);
	}
}

/* For an autogroup, this is called from an RCU callback. */
static void bvt_forget(struct task_group *tg)
{
	guard(spinlock_irqsave)(&bvt_lock);

	bvt_remove(bvt_find(tg));
}

static struct task_group *bvt_tg(struct cgroup_subsys_state *css)
{
	return container_of(css, struct task_group, css);
}

static u64 bvt_read(struct cgroup_subsys_state *css, struct cftype *cft)
{
	struct bvt_group *group;

	guard(spinlock_irqsave)(&bvt_lock);

	group = bvt_find(bvt_tg(css));

	return group ? group->warp_ns / NSEC_PER_USEC : 0;
}

static int bvt_write(struct cgroup_subsys_state *css, struct cftype *cft, u64 warp_us)
{
	struct bvt_group *old, *new __free(kfree) = kzalloc(sizeof(*new), GFP_KERNEL);

	if (warp_us > BVT_MAX_WARP_US)
		return -ERANGE;
	if (!new)
		return -ENOMEM;

	guard(spinlock_irqsave)(&bvt_lock);

	old = bvt_find(bvt_tg(css));
	if (warp_us && !old && list_count_nodes(&bvt_groups) == BVT_MAX_GROUPS)
		return -ENOSPC;

	bvt_remove(old);
	if (warp_us) {
		new->tg = bvt_tg(css);
		new->warp_ns = warp_us * NSEC_PER_USEC;
		list_add_rcu(&no_free_ptr(new)->node, &bvt_groups);
	}

	return 0;
}

static struct cftype bvt_files[] = {
	{
		.name		= "bvt_warp_us",
		.flags		= CFTYPE_NOT_ON_ROOT,
		.read_u64	= bvt_read,
		.write_u64	= bvt_write,
	},
	{ }
};

static bool bvt_has_files;

void plugsched_started(void)
{
	bvt_has_files = !cgroup_add_dfl_cftypes(&cpu_cgrp_subsys, bvt_files);
}

void plugsched_teardown(void)
{
	struct bvt_group *group, *next;

	if (bvt_has_files)
		cgroup_rm_cftypes(bvt_files);
	bvt_has_files = false;

	guard(spinlock_irqsave)(&bvt_lock);

	list_for_each_entry_safe(group, next, &bvt_groups, node)
		bvt_remove(group);
}
