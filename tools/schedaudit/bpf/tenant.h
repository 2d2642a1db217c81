/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which tenant a task belongs to. This goes by its cgroup, and never by the tag
 * that the scheduler has given it: that is what is being checked.
 */
#ifndef TENANT_H
#define TENANT_H

#define TENANT_UNKNOWN	(~0ULL >> 1)
#define TENANT_CHANGING	(1ULL << 63)	/* added while a write to cpu.tag is under way */

const volatile enum tenancy tenancy = TENANCY_TAGGED;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_NAMED);
	__type(key, __u64);
	__type(value, bool);
} named SEC(".maps");

static struct cgroup_subsys_state *cpu_css(struct css_set *set)
{
	struct cgroup_subsys_state *css = NULL, **all = set->subsys;

	bpf_probe_read_kernel(&css, sizeof(css),
			      all + bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id));
	return css;
}

static __u64 tenant_by_tag(struct cgroup_subsys_state *css)
{
	__u64 changing = 0;

	for (int depth = 0; depth <= MAX_DEPTH; depth++) {
		struct task_group *group = (void *)css;
		bool tagged = BPF_CORE_READ(group, core_tagged);

		if (!css)
			return HOST | changing;

		changing |= (__u64)BPF_CORE_READ(group, core_tag_changing) << 63;
		if (tagged)
			return BPF_CORE_READ(css, cgroup, kn, id) | changing;
		css = BPF_CORE_READ(css, parent);
	}

	return TENANT_UNKNOWN;
}

static __u64 tenant_by_place(struct cgroup *cgroup)
{
	for (int depth = 0; depth <= MAX_DEPTH; depth++) {
		__u64 id = BPF_CORE_READ(cgroup, kn, id);

		if (!cgroup)
			return HOST;
		if (tenancy == TENANCY_NAMED ? !!bpf_map_lookup_elem(&named, &id) :
					       BPF_CORE_READ(cgroup, level) == 1)
			return id;
		cgroup = (void *)BPF_CORE_READ(cgroup, self.parent);
	}

	return TENANT_UNKNOWN;
}

/* Not static, so that the verifier goes through it once, and not for each caller. */
__noinline __u64 tenant_of(unsigned long css_set)
{
	struct css_set *set = (void *)css_set;
	struct cgroup_subsys_state *css = cpu_css(set);

	if (tenancy == TENANCY_TAGGED)
		return tenant_by_tag(css);

	/* In cgroup v2 the cpu controller may stop short of the task's cgroup. */
	if (BPF_CORE_READ(css, cgroup, root, hierarchy_id))
		return tenant_by_place(BPF_CORE_READ(css, cgroup));

	return tenant_by_place(BPF_CORE_READ(set, dfl_cgrp));
}

/*
 * Is @task in the middle of a move, or out of the reach of any write? A move
 * does not get past a task without its rq lock, which the caller holds.
 */
static bool task_is_changing(struct task_struct *task, struct css_set *set)
{
	struct task_group *group = BPF_CORE_READ(task, sched_task_group);
	struct cgroup_subsys_state *css = cpu_css(set);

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
