// SPDX-License-Identifier: GPL-2.0
/*
 * How the latest run of this scheduler stands. It leaves PLUGSCHED_ON_TRIAL and
 * PLUGSCHED_KEPT by cmpxchg(), so it has exactly one outcome. Any context may ask.
 */
#include <linux/wait.h>

#include "runtime.h"

DECLARE_WAIT_QUEUE_HEAD(plugsched_verdict_wait);

static enum plugsched_state verdict;

enum plugsched_state plugsched_verdict(void)
{
	/* Pairs with every change, which publishes what belongs to it. */
	return smp_load_acquire(&verdict);
}

/* Only while it is not open. This wakes nobody, and so may be used in the pause. */
void plugsched_verdict_set(enum plugsched_state state)
{
	/* See plugsched_verdict(). */
	smp_store_release(&verdict, state);
}

bool plugsched_verdict_change(enum plugsched_state from, enum plugsched_state to)
{
	if (cmpxchg(&verdict, from, to) != from)
		return false;

	wake_up_all(&plugsched_verdict_wait);

	return true;
}

/* In this order, as a confirmation may come in between. */
bool plugsched_verdict_fail(enum plugsched_state failure)
{
	return plugsched_verdict_change(PLUGSCHED_ON_TRIAL, failure) ||
	       plugsched_verdict_change(PLUGSCHED_KEPT, failure);
}

bool plugsched_verdict_is_open(void)
{
	enum plugsched_state state = plugsched_verdict();

	return state == PLUGSCHED_ON_TRIAL || state == PLUGSCHED_KEPT;
}

bool plugsched_verdict_is_failure(void)
{
	return plugsched_verdict() >= PLUGSCHED_EXPIRED;
}
