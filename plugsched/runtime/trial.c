// SPDX-License-Identifier: GPL-2.0
/*
 * Begin and end a run of this scheduler, on trial or not. guard.c watches over it.
 *
 * start_mutex orders whole runs, and nests outside klp_mutex. Neither of the guard's
 * threads takes it.
 */
#include <linux/sysfs.h>
#include <linux/workqueue.h>

#include "runtime.h"

static const char * const state_names[] = {
	[PLUGSCHED_NONE]	= "none",
	[PLUGSCHED_ARMED]	= "none",
	[PLUGSCHED_ON_TRIAL]	= "running",
	[PLUGSCHED_KEPT]	= "none",
	[PLUGSCHED_ENDED]	= "ended",
	[PLUGSCHED_LEFT]	= "none",
	[PLUGSCHED_EXPIRED]	= "expired",
	[PLUGSCHED_STARVED]	= "starved",
	[PLUGSCHED_REJECTED]	= "rejected",
	[PLUGSCHED_ABORTED]	= "aborted",
};

static DEFINE_MUTEX(start_mutex);
static struct plugsched_guard * const ours = &plugsched_guard;

static int switch_guarded(void)
{
	int err;

	guard(mutex)(&klp_mutex);

	/* A successor's failed trial has led back here, which the guard was not there for. */
	if (plugsched_running()) {
		plugsched_verdict_set(ours->seconds ? PLUGSCHED_NONE : PLUGSCHED_KEPT);
		return ours->seconds ? -EALREADY : 0;
	}

	if (ours->seconds)
		ours->fallback = plugsched_get_resumable(&ours->resume);
	strscpy(ours->fallback_name, ours->fallback ? ours->fallback->name : "", MODULE_NAME_LEN);

	/* No other switch can find it so: the mutex is held until this one is over. */
	plugsched_verdict_set(PLUGSCHED_ARMED);
	err = plugsched_guard_switch(true);
	if (err)
		plugsched_verdict_set(PLUGSCHED_NONE);

	return err;
}

static bool is_guarded(void)
{
	/* A switch away from here may be under way. */
	guard(mutex)(&klp_mutex);

	return plugsched_running() &&
	       (plugsched_verdict_is_open() || plugsched_guard_unconfirmed());
}

static int start(unsigned int seconds)
{
	int err;

	guard(mutex)(&start_mutex);

	if (is_guarded())
		return seconds ? -EALREADY : 0;

	err = plugsched_guard_start(seconds) ?: switch_guarded();
	if (err)
		plugsched_guard_reap();

	return err;
}

int plugsched_set_enabled(bool enabled)
{
	if (enabled)
		return start(0);

	guard(mutex)(&klp_mutex);

	return plugsched_guard_switch(false);
}

int plugsched_trial_start(unsigned int seconds)
{
	return seconds && seconds <= PLUGSCHED_MAX_TRIAL ? start(seconds) : -ERANGE;
}

/* Unless it has stopped again meanwhile, give the resumed scheduler a guard. */
static void guard_resumed(struct work_struct *work)
{
	guard(mutex)(&start_mutex);

	if (is_guarded())
		return;

	if (plugsched_guard_start(0)) {
		pr_warn("running without the watchdog and the SysRq key\n");
		return;
	}

	scoped_guard(mutex, &klp_mutex) {
		if (plugsched_running()) {
			plugsched_verdict_set(PLUGSCHED_KEPT);
			return;
		}
	}

	plugsched_guard_reap();
}

static DECLARE_WORK(resumed_work, guard_resumed);

static int resume_guarded(void)
{
	int err = plugsched_guard_start(0);

	if (!err) {
		plugsched_verdict_set(PLUGSCHED_ARMED);
		err = plugsched_guard_switch(true);
	}
	if (err) {
		plugsched_verdict_set(PLUGSCHED_NONE);
		plugsched_guard_reap();
	}

	return err;
}

/* A successor's trial has failed. The caller holds klp_mutex. */
int plugsched_resume(void)
{
	int err;

	/* It failed while the successor was taking over. Its undoer may want the mutex. */
	if (plugsched_verdict_is_failure())
		return -ETIME;

	/* Make the threads while the built-in scheduler runs, unless that would deadlock. */
	if (mutex_trylock(&start_mutex)) {
		err = resume_guarded();
		mutex_unlock(&start_mutex);

		return err;
	}

	err = plugsched_guard_switch(true);
	if (!err)
		schedule_work(&resumed_work);

	return err;
}

/* Succeeds also if no trial is going on, unless the last one has failed. */
int plugsched_trial_confirm(void)
{
	guard(mutex)(&start_mutex);

	/* Not under klp_mutex, which can be held for long. No pause can come in between. */
	scoped_guard(preempt) {
		if (!plugsched_verdict_change(PLUGSCHED_ON_TRIAL, PLUGSCHED_KEPT))
			return plugsched_verdict_is_failure() ? -ETIME : 0;

		ours->confirmed = true;
	}

	/* A rollback looks at the fallback under this mutex. On return, it can be removed. */
	guard(mutex)(&klp_mutex);

	module_put(xchg(&ours->fallback, NULL));
	pr_info("the trial is confirmed\n");

	return 0;
}

/* Have the trial fail now. The rollback follows. */
int plugsched_trial_reject(void)
{
	if (plugsched_verdict_change(PLUGSCHED_ON_TRIAL, PLUGSCHED_REJECTED))
		pr_warn("the trial is rejected; rolling back\n");

	return plugsched_verdict_is_failure() ? 0 : -ESRCH;
}

void plugsched_trial_exit(void)
{
	cancel_work_sync(&resumed_work);
	plugsched_guard_reap();
}

ssize_t plugsched_trial_show(char *buf)
{
	enum plugsched_state now;
	bool failed;
	int len;

	guard(mutex)(&start_mutex);

	now = plugsched_verdict();
	failed = now >= PLUGSCHED_EXPIRED;
	len = sysfs_emit(buf, "state: %s\n",
			 ours->confirmed && !failed ? "confirmed" : state_names[now]);

	if (now == PLUGSCHED_ON_TRIAL)
		len += sysfs_emit_at(buf, len, "seconds_left: %ld\n",
				     DIV_ROUND_UP(max((long)(ours->deadline - jiffies), 0L), HZ));
	if (now > PLUGSCHED_ARMED && ours->fallback_name[0])
		len += sysfs_emit_at(buf, len, "fallback: %s\n", ours->fallback_name);
	if (now == PLUGSCHED_STARVED)
		len += sysfs_emit_at(buf, len, "task: %d %s\nby: %s\n",
				     ours->starved_pid, ours->starved_comm,
				     ours->seconds && !ours->confirmed ? "trial" : "watchdog");
	if (failed)
		len += sysfs_emit_at(buf, len, "rescues: %u\n", READ_ONCE(ours->rescues));

	return len;
}
