// SPDX-License-Identifier: GPL-2.0
/*
 * Keep a BPF scheduler and a module from running together.
 *
 * sched_ext attaches a scheduler only in its state "disabled". While a module
 * runs, that state is held at "disabling", which shows in task dumps.
 */
#include "runtime.h"

#ifdef CONFIG_SCHED_CLASS_EXT
static bool change_state(int from, int to)
{
	guard(mutex)(&scx_enable_mutex);

	return atomic_try_cmpxchg(&scx_enable_state_var, &from, to);
}

int plugsched_ext_exclude(struct plugsched_switch *sw)
{
	if (change_state(plugsched_scx_disabled, plugsched_scx_disabling))
		return 0;

	plugsched_obstacle(sw, "a sched_ext scheduler is attached; stop it first");

	return -ETXTBSY;
}

void plugsched_ext_admit(void)
{
	WARN_ON(!change_state(plugsched_scx_disabling, plugsched_scx_disabled));
}
#else
int plugsched_ext_exclude(struct plugsched_switch *sw) { return 0; }
void plugsched_ext_admit(void) { }
#endif
