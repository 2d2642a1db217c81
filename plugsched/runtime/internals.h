/* SPDX-License-Identifier: GPL-2.0 */
/* The scheduler's private headers, unedited: the runtime serves both schedulers. */
#ifndef _PLUGSCHED_INTERNALS_H
#define _PLUGSCHED_INTERNALS_H

/* sched.h relies on these without including them. */
#include <linux/mmu_context.h>
#include <linux/sched/clock.h>
#include <linux/sched/cputime.h>

#include "kernel/sched/sched.h"
#include "kernel/sched/autogroup.h"

#endif /* _PLUGSCHED_INTERNALS_H */
