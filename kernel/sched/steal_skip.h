/* SPDX-License-Identifier: GPL-2.0 */
/* NI_SKIP: leave to stealing the levels of newidle balancing that it covers. */
#ifndef _KERNEL_SCHED_STEAL_SKIP_H
#define _KERNEL_SCHED_STEAL_SKIP_H

struct sched_domain;

#ifdef CONFIG_SCHED_STEAL

DECLARE_PER_CPU(unsigned int, steal_nr_skipped);

static __always_inline bool steal_goes_first(void)
{
	return sched_feat(NI_SKIP) && static_branch_likely(&sched_steal_active);
}

/*
 * Levels with CPUs of different capacity stay, because only the load balancer
 * moves a running task to a bigger one.
 */
static __always_inline bool steal_skips_level(struct sched_domain *sd)
{
	if (!steal_goes_first() || !(sd->flags & SD_SHARE_LLC) ||
	    (sd->flags & (SD_ASYM_CPUCAPACITY | SD_ASYM_PACKING)))
		return false;

	if (schedstat_enabled())
		__this_cpu_inc(steal_nr_skipped);

	return true;
}

#else
static inline bool steal_goes_first(void) { return false; }
static inline bool steal_skips_level(struct sched_domain *sd) { return false; }
#endif

#endif /* _KERNEL_SCHED_STEAL_SKIP_H */
