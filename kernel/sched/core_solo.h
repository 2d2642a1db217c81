/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_SCHED_CORE_SOLO_H
#define _KERNEL_SCHED_CORE_SOLO_H

struct rq;
struct task_struct;

/* Why a core runs only one thread. In the order of enum core_stat. */
enum core_solo_reason {
	CORE_SOLO_COST,		/* many short pauses */
	CORE_SOLO_STALL,	/* a long one */
	CORE_SOLO_PRIORITY,	/* the paused task outranks its sibling's */
	NR_CORE_SOLO_REASONS,
};

#ifdef CONFIG_SCHED_CORE_SOLO

extern unsigned int sysctl_sched_core_solo;
extern const char * const core_solo_reasons[NR_CORE_SOLO_REASONS];

void core_solo_paused(u64 time, u64 length);
u64 core_solo_time(int cpu, enum core_solo_reason reason);

/* Call these only if sched_core_enabled(). */
bool core_solo_runs(struct rq *rq);
bool core_solo_excludes(struct rq *rq);
bool core_solo_keeps_turn(struct rq *rq);
int core_solo_place(struct task_struct *p, int cpu);
bool core_solo_update(struct rq *rq);
struct task_struct *core_solo_pick(struct rq *rq, struct task_struct *max);
void core_solo_tick(struct rq *rq);
void core_solo_yield(struct rq *rq);

#else

static inline bool core_solo_runs(struct rq *rq) { return false; }
static inline bool core_solo_excludes(struct rq *rq) { return false; }
static inline bool core_solo_keeps_turn(struct rq *rq) { return false; }
static inline int core_solo_place(struct task_struct *p, int cpu) { return cpu; }
static inline bool core_solo_update(struct rq *rq) { return false; }
static inline void core_solo_tick(struct rq *rq) { }
static inline void core_solo_yield(struct rq *rq) { }

static inline struct task_struct *core_solo_pick(struct rq *rq, struct task_struct *max)
{
	return max;
}

#endif /* CONFIG_SCHED_CORE_SOLO */

#endif /* _KERNEL_SCHED_CORE_SOLO_H */
