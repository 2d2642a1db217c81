/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The hooks that a scheduler may define, after #include <plugsched.h>.
 *
 * All three run in process context and may sleep. They run for every switch,
 * not once for each load, and never two at a time.
 */
#ifndef _PLUGSCHED_H
#define _PLUGSCHED_H

/*
 * Before the switch to this scheduler, while the previous one still runs.
 * Allocate here. A negative errno refuses the switch.
 */
int plugsched_setup(void);

/*
 * After the switch, and after the previous scheduler's teardown. Register
 * sysctls and other names here, which that scheduler may have held.
 */
void plugsched_started(void);

/*
 * After this scheduler has stopped, or when the switch failed after a
 * successful setup. Undo both hooks above, and cancel timers and work items.
 * An rcu_barrier() follows.
 */
void plugsched_teardown(void);

#endif /* _PLUGSCHED_H */
