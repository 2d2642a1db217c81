// SPDX-License-Identifier: GPL-2.0
/*
 * New fields that are hrtimers. The kernel points at an armed one, so it must be
 * stopped before its side or its callback goes, whichever scheduler runs then.
 */
#include <linux/hrtimer.h>

#include "runtime.h"

/* Also in a child's copy, which may be that of an armed timer. */
void plugsched_timers_init(void *data, unsigned int id)
{
	const struct plugsched_timer *timer = plugsched_timers;

	for (; timer < plugsched_timers + plugsched_nr_timers; timer++) {
		if (timer->id != id)
			continue;

		memset(data + timer->offset, 0, sizeof(struct hrtimer));
		if (timer->callback)
			compat_hrtimer_setup(data + timer->offset, timer->callback, timer->clock,
					     timer->mode);
	}
}

/* A callback on this CPU is what has called us, or what we have interrupted. */
static bool stop_timer(struct hrtimer *timer)
{
	int state = timer->base ? hrtimer_try_to_cancel(timer) : 0;
	bool was_active = state;

	while (state < 0 && READ_ONCE(timer->base)->cpu_base->cpu != smp_processor_id()) {
		cpu_relax();
		state = hrtimer_try_to_cancel(timer);
	}

	return was_active;
}

/*
 * Returns whether any was armed or running. The caller has preemption off, and holds
 * no lock that a callback takes.
 */
bool plugsched_timers_stop(void *data, unsigned int id)
{
	const struct plugsched_timer *timer = plugsched_timers;
	bool any = false;

	for (; timer < plugsched_timers + plugsched_nr_timers; timer++) {
		if (timer->id == id)
			any |= stop_timer(data + timer->offset);
	}

	return any;
}
