/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_SCHED_STEAL_KICK_H
#define _KERNEL_SCHED_STEAL_KICK_H

#ifdef CONFIG_SCHED_STEAL

void __steal_kick_listen(struct rq *rq);
void __steal_kick(struct rq *rq, struct task_struct *p);
void steal_kick_init(void);
void steal_kick_rebuild(void);
unsigned int steal_kick_count(int cpu);

static __always_inline bool steal_kicks(void)
{
	return static_branch_likely(&sched_steal_active) && sched_feat(STEAL_KICK);
}

/* @rq, the local run queue, is about to search for work, or to idle. */
static __always_inline void steal_kick_listen(struct rq *rq)
{
	if (steal_kicks())
		__steal_kick_listen(rq);
}

/* @p has woken up on @rq. */
static __always_inline void steal_kick(struct rq *rq, struct task_struct *p)
{
	if (steal_kicks() && p->nr_cpus_allowed > 1)
		__steal_kick(rq, p);
}

/* @p has woken up on @rq, where its dequeue was delayed. One jump label serves both steps. */
static __always_inline void steal_kick_requeued(struct rq *rq, struct task_struct *p)
{
	if (!static_branch_likely(&sched_steal_active))
		return;

	__sched_steal_update(rq);
	if (p->nr_cpus_allowed > 1 && sched_feat(STEAL_KICK))
		__steal_kick(rq, p);
}

#else

static inline void steal_kick_listen(struct rq *rq) { }
static inline void steal_kick(struct rq *rq, struct task_struct *p) { }
static inline void steal_kick_requeued(struct rq *rq, struct task_struct *p) { }
static inline void steal_kick_init(void) { }
static inline void steal_kick_rebuild(void) { }

#endif

#endif /* _KERNEL_SCHED_STEAL_KICK_H */
