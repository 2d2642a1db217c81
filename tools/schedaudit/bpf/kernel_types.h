/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's fields that the programs read. libbpf finds their real places. */
#ifndef KERNEL_TYPES_H
#define KERNEL_TYPES_H

extern int LINUX_KERNEL_VERSION __kconfig;

/* x86 has had the generic bits since 6.18. */
#define TIF_NEED_RESCHED	(KERNEL_VERSION(6, 18, 0) > LINUX_KERNEL_VERSION ? 3 : 4)
#define PF_EXITING		0x00000004
#define PF_USER_WORKER		0x00004000
#define PF_KTHREAD		0x00200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

enum cgroup_subsys_id {
	cpu_cgrp_id,
};

struct kernfs_node {
	__u64 id;
	const char *name;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup_root {
	unsigned int subsys_mask;
	int hierarchy_id;
};

struct cgroup {
	struct cgroup_subsys_state self;
	unsigned long flags;
	struct cgroup_subsys_state *subsys[1];
	struct cgroup_root *root;
	struct kernfs_node *kn;
	int level;
};

struct list_head {
	struct list_head *next;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
	struct list_head mg_tasks;
};

struct task_group {
	struct cgroup_subsys_state css;
	/* Where kernels without cpu.tag.children keep the tag. */
	bool core_tagged;
	bool core_tag_changing;
};

struct thread_info {
	unsigned long flags;
	__u32 cpu;
};

struct fs_struct;

struct task_struct {
	struct thread_info thread_info;
	unsigned int flags;
	struct fs_struct *fs;
	int pid;
	struct css_set *cgroups;
	struct task_group *sched_task_group;
};

struct rq {
	unsigned int nr_running;
	int online;
	struct task_struct *curr;
};

#pragma clang attribute pop

#endif /* KERNEL_TYPES_H */
