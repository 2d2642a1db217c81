/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Core scheduling by cgroup. kernel/cgroup/core_tag.c decides to which tenant a
 * task belongs, and kernel/sched/core_tag.c makes that its tag.
 */
#ifndef _LINUX_SCHED_CORE_TAG_H
#define _LINUX_SCHED_CORE_TAG_H

#include <linux/types.h>

struct cftype;
struct cgroup;
struct cgroup_subsys_state;
struct cgroup_taskset;
struct kernfs_open_file;
struct task_struct;

#ifdef CONFIG_SCHED_CORE_TAG

void sched_core_tag_get(void);
void sched_core_tag_put(void);
bool sched_core_tag_update(struct task_struct *p);

u64 cgroup_core_tag_of(struct task_struct *p);
void cgroup_core_tag_fork(struct task_struct *p);
void cgroup_core_tag_migrate(struct cgroup_taskset *tset);
void cgroup_core_tag_destroy(struct cgroup *cgrp);
bool cgroup_core_tag_confined(struct cgroup *cgrp);

u64 cpu_tag_read_u64(struct cgroup_subsys_state *css, struct cftype *cft);
u64 cpu_tag_effective_read_u64(struct cgroup_subsys_state *css, struct cftype *cft);
ssize_t cpu_tag_write(struct kernfs_open_file *of, char *buf, size_t nbytes, loff_t off);

#else

static inline void cgroup_core_tag_fork(struct task_struct *p) { }
static inline void cgroup_core_tag_migrate(struct cgroup_taskset *tset) { }
static inline void cgroup_core_tag_destroy(struct cgroup *cgrp) { }
static inline bool cgroup_core_tag_confined(struct cgroup *cgrp) { return false; }

#endif

#endif /* _LINUX_SCHED_CORE_TAG_H */
