/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which tenant a task belongs to. This goes by its cgroup, and never by the tag
 * that the scheduler has given it: that is what is being checked.
 */
#ifndef TENANT_H
#define TENANT_H

#define TENANT_UNKNOWN	(~0ULL >> 1)
#define TENANT_CHANGING	(1ULL << 63)	/* added while a write to cpu.tag is under way */

#define TAG_SELF	1
#define TAG_CHILDREN	2
#define TAG_CHANGING	4

const volatile enum tenancy tenancy = TENANCY_TAGGED;
const volatile bool unified;	/* the hierarchy is v2, not the cpu controller's v1 */
const volatile struct tag_flags tag_flags;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, __u64);
	__type(value, struct watch);
} watched SEC(".maps");

static struct cgroup_subsys_state *cpu_css(struct cgroup_subsys_state **all)
{
	struct cgroup_subsys_state *css = NULL;

	bpf_probe_read_kernel(&css, sizeof(css),
			      all + bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id));
	return css;
}

static struct cgroup *cgroup_of(struct css_set *set)
{
	struct cgroup_subsys_state *css;

	if (unified)
		return BPF_CORE_READ(set, dfl_cgrp);

	css = cpu_css(set->subsys);

	return BPF_CORE_READ(css, cgroup);
}

static struct cgroup *parent_of(struct cgroup *cgroup)
{
	return (void *)BPF_CORE_READ(cgroup, self.parent);
}

/* Not static, so that the verifier does not follow its branches in each turn of a loop. */
__noinline int tags_of(unsigned long address)
{
	struct cgroup *cgroup = (void *)address;
	struct task_group *group;
	unsigned long flags;

	if (bpf_core_field_exists(struct task_group, core_tagged)) {
		group = (void *)cpu_css(cgroup->subsys);

		return (BPF_CORE_READ(group, core_tagged) ? TAG_SELF : 0) |
		       (BPF_CORE_READ(group, core_tag_changing) ? TAG_CHANGING : 0);
	}

	flags = BPF_CORE_READ(cgroup, flags);

	return (flags & tag_flags.tagged ? TAG_SELF : 0) |
	       (flags & tag_flags.children ? TAG_CHILDREN : 0) |
	       (flags & tag_flags.changing ? TAG_CHANGING : 0);
}

static __u64 tenant_by_tag(struct cgroup *cgroup)
{
	struct cgroup *child = NULL;
	__u64 changing = 0;

	for (int depth = 0; depth <= MAX_DEPTH; depth++) {
		__u64 tags;

		if (!cgroup)
			return HOST | changing;

		tags = tags_of((unsigned long)cgroup);
		changing |= (tags / TAG_CHANGING) << 63;
		if (depth && tags & TAG_CHILDREN)
			return BPF_CORE_READ(child, kn, id) | changing;
		if (tags & TAG_SELF)
			return BPF_CORE_READ(cgroup, kn, id) | changing;

		child = cgroup;
		cgroup = parent_of(cgroup);
	}

	return TENANT_UNKNOWN;
}

static bool is_named(__u64 id)
{
	struct watch *watch = bpf_map_lookup_elem(&watched, &id);

	return watch && watch->named;
}

static __u64 tenant_by_place(struct cgroup *cgroup)
{
	for (int depth = 0; depth <= MAX_DEPTH; depth++) {
		__u64 id = BPF_CORE_READ(cgroup, kn, id);

		if (!cgroup)
			return HOST;
		if (tenancy == TENANCY_NAMED ? is_named(id) : BPF_CORE_READ(cgroup, level) == 1)
			return id;
		cgroup = parent_of(cgroup);
	}

	return TENANT_UNKNOWN;
}

/* Not static, so that the verifier goes through it once, and not for each caller. */
__noinline __u64 tenant_of(unsigned long css_set)
{
	struct cgroup *cgroup = cgroup_of((void *)css_set);

	return tenancy == TENANCY_TAGGED ? tenant_by_tag(cgroup) : tenant_by_place(cgroup);
}

/*
 * Is @task in the middle of a move, or out of the reach of any write? A move
 * does not get past a task without its rq lock, which the caller holds.
 */
static bool task_is_changing(struct task_struct *task, struct css_set *set)
{
	struct task_group *group = BPF_CORE_READ(task, sched_task_group);
	struct cgroup_subsys_state *css = cpu_css(set->subsys);

	/* An autogroup has no cgroup, and stands in for the root. */
	if (BPF_CORE_READ(group, css.cgroup) ? (void *)group != css : !!BPF_CORE_READ(css, parent))
		return true;

	/* setsid() can bring the group up to date ahead of the move itself. */
	if (BPF_CORE_READ(set, mg_tasks.next) != &set->mg_tasks)
		return true;

	/* A task leaves its cgroup just after exit_fs(), and runs no user code again. */
	return BPF_CORE_READ(task, flags) & PF_EXITING && !BPF_CORE_READ(task, fs);
}

#endif /* TENANT_H */
