/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KERNEL_SCHED_STEAL_CORE_H
#define _KERNEL_SCHED_STEAL_CORE_H

#if defined(CONFIG_SCHED_STEAL) && defined(CONFIG_SCHED_CORE)
bool steal_for_core(int cpu, bool (*try)(int cpu, int victim));
bool steal_for_core_covers(int cpu, int victim);
unsigned int steal_for_core_count(int cpu);
#else
static inline bool steal_for_core(int cpu, bool (*try)(int cpu, int victim)) { return false; }
static inline bool steal_for_core_covers(int cpu, int victim) { return false; }
static inline unsigned int steal_for_core_count(int cpu) { return 0; }
#endif

#endif /* _KERNEL_SCHED_STEAL_CORE_H */
