/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_SCHED_STEAL_H
#define _KERNEL_SCHED_STEAL_H

struct rq;
struct rq_flags;
struct task_struct;

#ifdef CONFIG_SCHED_STEAL

DECLARE_STATIC_KEY_FALSE(sched_steal_active);

void __sched_steal_update(struct rq *rq);
void __sched_steal_enqueue(struct rq *rq, struct task_struct *p);
int __sched_steal(struct rq *rq, struct rq_flags *rf);

void sched_steal_set_forced_idle(struct rq *rq, bool forced_idle);
void sched_steal_rebuild(void);
bool sched_steal_wanted(void);
void sched_steal_switch_cpuslocked(bool on);

/* The number of runnable tasks on @rq may have changed. */
static __always_inline void sched_steal_update(struct rq *rq)
{
	if (static_branch_likely(&sched_steal_active))
		__sched_steal_update(rq);
}

/* @p, a fair task, is being queued on @rq. */
static __always_inline void sched_steal_enqueue(struct rq *rq, struct task_struct *p)
{
	if (static_branch_likely(&sched_steal_active) && p->nr_cpus_allowed > 1)
		__sched_steal_enqueue(rq, p);
}

static __always_inline int sched_steal(struct rq *rq, struct rq_flags *rf)
{
	return static_branch_likely(&sched_steal_active) ? __sched_steal(rq, rf) : 0;
}

#else /* !CONFIG_SCHED_STEAL: */

static inline void sched_steal_update(struct rq *rq) { }
static inline void sched_steal_enqueue(struct rq *rq, struct task_struct *p) { }
static inline void sched_steal_set_forced_idle(struct rq *rq, bool forced_idle) { }
static inline int sched_steal(struct rq *rq, struct rq_flags *rf) { return 0; }
static inline void sched_steal_rebuild(void) { }

#endif /* !CONFIG_SCHED_STEAL */

#endif /* _KERNEL_SCHED_STEAL_H */
