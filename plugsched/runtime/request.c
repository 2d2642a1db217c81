// SPDX-License-Identifier: GPL-2.0
/* Ask for a switch, log how it went, and keep the report of the latest one. */
#include <linux/sysfs.h>

#include "runtime.h"

static unsigned int timeout_ms = 10000;
module_param(timeout_ms, uint, 0644);
MODULE_PARM_DESC(timeout_ms, "How long to retry while a task is in the way (default: 10000)");

static const char * const phase_names[PLUGSCHED_NR_PHASES] = {
	[PLUGSCHED_STOP]	= "stop",
	[PLUGSCHED_INSPECT]	= "inspect",
	[PLUGSCHED_DEQUEUE]	= "dequeue",
	[PLUGSCHED_PATCH]	= "patch",
	[PLUGSCHED_ENQUEUE]	= "enqueue",
};

/* Protected by klp_mutex. */
static struct plugsched_switch latest;
static struct plugsched_attempt * const last = &latest.last;
static bool attempted;
static u64 pause_ns;

static void log_failure(void)
{
	if (latest.error != -EBUSY)
		pr_err("nothing changed: %s (error %d)\n",
		       last->obstacle[0] ? last->obstacle : "the switch failed", latest.error);
	else
		pr_err("nothing changed, busy after %u tries: task %d (%s) %s; try again\n",
		       latest.tries, last->blocker_pid, last->blocker_comm, last->obstacle);
}

int plugsched_request(bool enabled, const struct plugsched_observer *observer)
{
	enum plugsched_phase phase;

	lockdep_assert_held(&klp_mutex);

	if (enabled == plugsched_running())
		return 0;

	attempted = true;
	latest = (struct plugsched_switch){ .enter = enabled, .observer = observer };
	latest.error = plugsched_switch(&latest, READ_ONCE(timeout_ms));

	if (latest.error) {
		log_failure();
		return latest.error;
	}

	pause_ns = 0;
	for (phase = 0; phase < PLUGSCHED_NR_PHASES; phase++)
		pause_ns += last->phase_ns[phase];

	pr_info("switched to %s scheduler, in a pause of %llu us\n",
		enabled ? "this" : "the built-in", pause_ns / NSEC_PER_USEC);

	return 0;
}

ssize_t plugsched_request_show_pause(char *buf)
{
	guard(mutex)(&klp_mutex);

	return sysfs_emit(buf, "%llu\n", pause_ns);
}

ssize_t plugsched_request_show(char *buf)
{
	enum plugsched_phase phase;
	int len;

	guard(mutex)(&klp_mutex);

	if (!attempted)
		return sysfs_emit(buf, "result: none\n");

	len = sysfs_emit(buf, "result: %s\ndirection: %s\ntries: %u\n",
			 !latest.error ? "done" : latest.error == -EBUSY ? "busy" : "refused",
			 latest.enter ? "enable" : "disable", latest.tries);

	for (phase = 0; phase < PLUGSCHED_NR_PHASES; phase++)
		len += sysfs_emit_at(buf, len, "%s_ns: %llu\n", phase_names[phase],
				     last->phase_ns[phase]);

	len += sysfs_emit_at(buf, len, "inspected: %d\nrequeued: %d\n",
			     atomic_read(&last->nr_inspected), atomic_read(&last->nr_requeued));
	if (latest.nr_held)
		len += sysfs_emit_at(buf, len, "held: %u\n", latest.nr_held);
	if (last->blocker_comm[0])
		len += sysfs_emit_at(buf, len, "task: %d %s\n",
				     last->blocker_pid, last->blocker_comm);
	if (last->obstacle[0])
		len += sysfs_emit_at(buf, len, "obstacle: %s\n", last->obstacle);

	return len;
}
