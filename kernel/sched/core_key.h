/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Two tasks may share a core only if their keys are equal.
 *
 * A key has two independent halves. The tag comes from the task's cgroup and
 * is the administrator's; the cookie comes from prctl() and is the task's own.
 * Comparing the pair lets a task split its tenant, but neither leave it nor
 * join another. It also needs no allocation, so a cgroup move cannot fail.
 */
#ifndef _KERNEL_SCHED_CORE_KEY_H
#define _KERNEL_SCHED_CORE_KEY_H

#ifdef CONFIG_SCHED_CORE

struct core_key {
	unsigned long	cookie;
	u64		tag;
};

static inline struct core_key task_core_key(const struct task_struct *p)
{
	return (struct core_key){ .cookie = p->core_cookie, .tag = p->core_tag };
}

/* Tasks with an empty key are trusted, and stay out of rq->core_tree. */
static inline bool core_key_empty(struct core_key key)
{
	return !(key.cookie | key.tag);
}

static inline int core_key_cmp(struct core_key a, struct core_key b)
{
	if (a.tag != b.tag)
		return a.tag < b.tag ? -1 : 1;

	if (a.cookie != b.cookie)
		return a.cookie < b.cookie ? -1 : 1;

	return 0;
}

static inline bool task_has_core_key(const struct task_struct *p, struct core_key key)
{
	return !core_key_cmp(task_core_key(p), key);
}

#endif /* CONFIG_SCHED_CORE */

#endif /* _KERNEL_SCHED_CORE_KEY_H */
