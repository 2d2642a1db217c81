/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_SCHED_CORE_TAG_H
#define _KERNEL_SCHED_CORE_TAG_H

struct task_group;

#if defined(CONFIG_SCHED_CORE) && defined(CONFIG_CGROUP_SCHED)

void core_tag_fork(struct task_struct *p);
void core_tag_move_task(struct task_struct *p);
void core_tag_offline_group(struct task_group *tg);
void core_tag_free_group(struct task_group *tg);

#else

static inline void core_tag_fork(struct task_struct *p) { }
static inline void core_tag_move_task(struct task_struct *p) { }
static inline void core_tag_offline_group(struct task_group *tg) { }
static inline void core_tag_free_group(struct task_group *tg) { }

#endif

#endif /* _KERNEL_SCHED_CORE_TAG_H */
