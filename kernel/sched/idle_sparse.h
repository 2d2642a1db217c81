/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_SCHED_IDLE_SPARSE_H
#define _KERNEL_SCHED_IDLE_SPARSE_H

struct sched_domain;

#ifdef CONFIG_SCHED_STEAL

void __idle_sparse_update(int cpu, bool idle);
int __idle_sparse_select(struct task_struct *p, struct sched_domain *sd, int target);
void idle_sparse_init(void);
void idle_sparse_rebuild(void);
void idle_sparse_switched(void);
unsigned int idle_sparse_count(int cpu);

static __always_inline void idle_sparse_update(int cpu, bool idle)
{
	if (sched_feat(SIS_SPARSE))
		__idle_sparse_update(cpu, idle);
}

static __always_inline int
idle_sparse_select(struct task_struct *p, struct sched_domain *sd, int target)
{
	return sched_feat(SIS_SPARSE) ? __idle_sparse_select(p, sd, target) : -1;
}

#else

static inline void idle_sparse_update(int cpu, bool idle) { }
static inline void idle_sparse_init(void) { }
static inline void idle_sparse_rebuild(void) { }

static inline int idle_sparse_select(struct task_struct *p, struct sched_domain *sd, int target)
{
	return -1;
}

#endif

#endif /* _KERNEL_SCHED_IDLE_SPARSE_H */
