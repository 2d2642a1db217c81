/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_SCHED_STEAL_STATS_H
#define _KERNEL_SCHED_STEAL_STATS_H

#if defined(CONFIG_SCHED_STEAL) && defined(CONFIG_SCHEDSTATS)

void __find_stats_time(u64 start);
void __find_stats_wakeup(u64 start, int cpu, int target, int prev, int recent);
void steal_stats_show(struct seq_file *seq, int cpu);

/* Returns 0 while schedstats are off, which makes the calls below do nothing. */
static __always_inline u64 find_stats_start(void)
{
	return schedstat_enabled() ? sched_clock() : 0;
}

static __always_inline void find_stats_time(u64 start)
{
	if (schedstat_enabled() && start)
		__find_stats_time(start);
}

/* A wakeup chose @cpu. The other three are the CPUs that it tries first. */
static __always_inline void
find_stats_wakeup(u64 start, int cpu, int target, int prev, int recent)
{
	if (schedstat_enabled() && start)
		__find_stats_wakeup(start, cpu, target, prev, recent);
}

#else

static inline u64 find_stats_start(void) { return 0; }
static inline void find_stats_time(u64 start) { }
static inline void find_stats_wakeup(u64 start, int cpu, int target, int prev, int recent) { }
static inline void steal_stats_show(struct seq_file *seq, int cpu) { }

#endif

#endif /* _KERNEL_SCHED_STEAL_STATS_H */
