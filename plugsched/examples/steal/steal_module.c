// SPDX-License-Identifier: GPL-2.0
/*
 * Task stealing as a scheduler module. This file is part of fair.c, and does at
 * each switch what steal_boot.c and the building of domains do in the series.
 */
#include <plugsched.h>

/* A module cannot add a tracepoint. */
static void trace_sched_steal(struct task_struct *p, int src_cpu, int dst_cpu)
{
}

#include "steal.c"
#include "steal_pinned.c"
#include "steal_ctl.c"

static struct ctl_table_header *steal_sysctl_header;

void plugsched_started(void)
{
	scoped_guard(cpus_read_lock) {
		guard(mutex)(&sched_domains_mutex);
		sched_steal_rebuild();
	}

	steal_sysctl_header = register_sysctl("kernel", steal_sysctls);
}

void plugsched_teardown(void)
{
	unregister_sysctl_table(steal_sysctl_header);
	steal_sysctl_header = NULL;

	guard(cpus_read_lock)();
	guard(mutex)(&steal_mutex);

	static_branch_disable_cpuslocked(&sched_steal_active);
	steal_replace_ring(NULL);
}
