// SPDX-License-Identifier: GPL-2.0
/*
 * Build the scheduling domains again, if the edit changes how they are built.
 * Otherwise it would take effect at some later hotplug, and outlive a rollback.
 */
#include <linux/cpuset.h>
#include <linux/topology.h>

#include "internals.h"
#include "runtime.h"

/* After a switch to or from this scheduler, and after its hook, which may set what they go by. */
void plugsched_domains_rebuild(void)
{
	struct plugsched_slices slices = plugsched_slices_get();

	if (!plugsched_builds_domains)
		return;

	/*
	 * Without this, a domain that spans the same CPUs is kept. A rebuild that
	 * races with this one may consume the flag, and then does our work.
	 */
	scoped_guard(mutex, &sched_domains_mutex)
		x86_topology_update = true;

	rebuild_sched_domains();

	/* Attaching a run queue to its new root domain has reset these tunables. */
	plugsched_slices_set(slices);
}
