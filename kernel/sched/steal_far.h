/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_SCHED_STEAL_FAR_H
#define _KERNEL_SCHED_STEAL_FAR_H

#ifdef CONFIG_SCHED_STEAL

int __sched_steal_far(struct rq *rq, struct rq_flags *rf);
unsigned int steal_far_count(int cpu, bool numa);

static __always_inline int sched_steal_far(struct rq *rq, struct rq_flags *rf)
{
	return sched_feat(STEAL_FAR) ? __sched_steal_far(rq, rf) : 0;
}

#else
static inline int sched_steal_far(struct rq *rq, struct rq_flags *rf) { return 0; }
#endif

#endif /* _KERNEL_SCHED_STEAL_FAR_H */
