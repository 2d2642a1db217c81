/* SPDX-License-Identifier: GPL-2.0 */
/* What core scheduling costs each cgroup. See kernel/cgroup/core_stat.c. */
#ifndef _LINUX_SCHED_CORE_STAT_H
#define _LINUX_SCHED_CORE_STAT_H

#include <linux/types.h>

struct cgroup;
struct seq_file;
struct task_struct;

enum core_stat {
	CORE_STAT_FORCE_IDLE,		/* for v1; on v2, rstat has it */
	CORE_STAT_PAUSED,
	CORE_STAT_SOLO_COST,
	CORE_STAT_SOLO_STALL,
	CORE_STAT_SOLO_PRIORITY,
	NR_CORE_STATS,
};

#ifdef CONFIG_SCHED_CORE_TAG

void cgroup_core_stat_add(struct task_struct *p, int cpu, enum core_stat stat, u64 time);
void cgroup_core_stat_show(struct seq_file *seq, struct cgroup *cgrp);

#else

static inline void
cgroup_core_stat_add(struct task_struct *p, int cpu, enum core_stat stat, u64 time) { }
static inline void cgroup_core_stat_show(struct seq_file *seq, struct cgroup *cgrp) { }

#endif

#endif /* _LINUX_SCHED_CORE_STAT_H */
