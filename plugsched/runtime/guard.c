// SPDX-License-Identifier: GPL-2.0
/*
 * Two real-time threads that can undo this scheduler, whatever it does to fair tasks.
 *
 * They exist from before the switch until the scheduler has stopped, since a starved
 * kthreadd could not make them later. One rolls back, and may block on a starved
 * task. The other looks for starvation, in a trial or as the watchdog, and then
 * rescues starved tasks until the rollback is done. It blocks on nothing but the start
 * and the end of its probe. With neither a trial nor the watchdog, both sleep.
 */
#include <linux/hrtimer.h>
#include <linux/kobject.h>
#include <linux/kthread.h>
#include <linux/pid.h>
#include <linux/sched/task.h>
#include <linux/wait.h>
#include <uapi/linux/sched/types.h>

#include "runtime.h"

#define TRIAL_MS	200
#define WATCHDOG_MS	1000
#define RESCUE_MS	20
#define RETRY_MS	1000

static unsigned int starve_ms = 10000;
module_param(starve_ms, uint, 0644);
MODULE_PARM_DESC(starve_ms, "How long a runnable task may wait while watched (default: 10000)");

static bool watchdog;

static int watchdog_set(const char *value, const struct kernel_param *param)
{
	int err = param_set_bool(value, param);

	wake_up_all(&plugsched_verdict_wait);

	return err;
}

static const struct kernel_param_ops watchdog_ops = {
	.flags	= KERNEL_PARAM_OPS_FL_NOARG,
	.set	= watchdog_set,
	.get	= param_get_bool,
};

module_param_cb(watchdog, &watchdog_ops, &watchdog, 0644);
MODULE_PARM_DESC(watchdog, "Roll back if a task starves, also outside a trial (default: 0)");

struct plugsched_guard plugsched_guard;
static struct plugsched_guard * const run = &plugsched_guard;

static struct task_struct *watcher, *undoer;
static unsigned int rollbacks;

/* In the pause that makes this scheduler run. Whoever asked may never run again. */
static void on_begin(void)
{
	run->deadline = jiffies + (unsigned long)run->seconds * HZ;
	if (plugsched_verdict() == PLUGSCHED_ARMED)
		plugsched_verdict_set(run->seconds ? PLUGSCHED_ON_TRIAL : PLUGSCHED_KEPT);
}

/* This scheduler has stopped running. */
static void on_end(void)
{
	if (!plugsched_verdict_change(PLUGSCHED_ON_TRIAL, PLUGSCHED_ENDED))
		plugsched_verdict_change(PLUGSCHED_KEPT, PLUGSCHED_LEFT);
}

/* Every switch comes this way, under klp_mutex. */
int plugsched_guard_switch(bool enabled)
{
	static const struct plugsched_observer observer = { .begin = on_begin, .end = on_end };

	return plugsched_request(enabled, &observer);
}

static bool is_being_undone(void)
{
	return plugsched_verdict_is_failure() && !READ_ONCE(run->undone);
}

bool plugsched_guard_unconfirmed(void)
{
	return plugsched_verdict() == PLUGSCHED_ON_TRIAL || is_being_undone();
}

unsigned int plugsched_guard_rollbacks(void)
{
	return READ_ONCE(rollbacks);
}

/* A run that never began is over once the threads are told to stop. */
static bool is_decided(void)
{
	return plugsched_verdict() > PLUGSCHED_KEPT || kthread_should_stop();
}

static bool has_to_look(void)
{
	return READ_ONCE(watchdog) || (run->seconds && plugsched_verdict() != PLUGSCHED_KEPT);
}

static void judge(struct task_struct *p, unsigned int overdue_ms)
{
	if (overdue_ms < READ_ONCE(starve_ms) || !plugsched_verdict_is_open())
		return;

	run->starved_pid = task_pid_nr(p);
	plugsched_copy_comm(run->starved_comm, p);

	/* A confirmation that has just succeeded stands, unless there is the watchdog. */
	if (READ_ONCE(watchdog) ? plugsched_verdict_fail(PLUGSCHED_STARVED) :
				  plugsched_verdict_change(PLUGSCHED_ON_TRIAL, PLUGSCHED_STARVED))
		pr_err("task %d (%s) has waited %u ms too long to run; rolling back\n",
		       run->starved_pid, run->starved_comm, overdue_ms);
}

/* Not on the timer wheel, whose softirq may be left to a starved ksoftirqd. */
static void nap(unsigned int ms)
{
	ktime_t timeout = ms_to_ktime(ms);

	set_current_state(TASK_IDLE);
	schedule_hrtimeout(&timeout, HRTIMER_MODE_REL);
}

static void look(void)
{
	struct plugsched_scan scan = { .fn = judge };

	scan.period_ms = plugsched_verdict() == PLUGSCHED_KEPT ? WATCHDOG_MS : TRIAL_MS;
	nap(scan.period_ms);

	/* The probe is there already, unless the watchdog has just been turned on. */
	if (plugsched_verdict_is_open() && !plugsched_dues_start())
		plugsched_waits_scan(&scan);

	if (plugsched_verdict() == PLUGSCHED_ON_TRIAL && time_after(jiffies, run->deadline) &&
	    plugsched_verdict_change(PLUGSCHED_ON_TRIAL, PLUGSCHED_EXPIRED))
		pr_warn("not confirmed within %u s; rolling back\n", run->seconds);
}

static void stop_looking(void)
{
	plugsched_waits_forget();
	plugsched_dues_stop();
}

static int watch(void *unused)
{
	while (!is_decided()) {
		if (has_to_look()) {
			look();
		} else {
			stop_looking();
			wait_event_idle(plugsched_verdict_wait, is_decided() || has_to_look());
		}
	}

	while (is_being_undone()) {
		WRITE_ONCE(run->rescues, run->rescues + plugsched_rescue(RESCUE_MS));
		nap(RESCUE_MS);
	}

	plugsched_rescue_end();
	stop_looking();

	return 0;
}

/* A udev rule keeps the module from the next boot, unless it was only on trial. */
static void announce_rollback(void)
{
	char *environment[2] = { };

	if (plugsched_verdict() == PLUGSCHED_ABORTED)
		environment[0] = "PLUGSCHED_ROLLBACK=sysrq";
	else if (!run->seconds || run->confirmed)
		environment[0] = "PLUGSCHED_ROLLBACK=watchdog";
	else
		environment[0] = "PLUGSCHED_ROLLBACK=trial";

	WRITE_ONCE(rollbacks, rollbacks + 1);
	kobject_uevent_env(&THIS_MODULE->mkobj.kobj, KOBJ_CHANGE, environment);
}

/* Returns false if it has to be tried again. */
static bool roll_back(void)
{
	bool was_running;

	guard(mutex)(&klp_mutex);

	/* Another switch may have come first. This scheduler has failed all the same. */
	was_running = plugsched_running();
	if (was_running && plugsched_guard_switch(false))
		return false;

	announce_rollback();

	if (plugsched_verdict() == PLUGSCHED_ABORTED)
		plugsched_abort_running();
	else if (was_running && run->fallback && !run->confirmed)
		run->resume();	/* if this fails, the built-in scheduler stays */

	WRITE_ONCE(run->undone, true);

	return true;
}

static int undo(void *unused)
{
	/* An idle sleep: a long run is no hung task, and adds nothing to the load. */
	while (!is_decided()) {
		long timeout = plugsched_sysrq_take() ? MAX_SCHEDULE_TIMEOUT : HZ / 4;

		wait_event_idle_timeout(plugsched_verdict_wait, is_decided(), timeout);
	}

	while (plugsched_verdict_is_failure() && !roll_back())
		nap(RETRY_MS);

	module_put(xchg(&run->fallback, NULL));
	plugsched_sysrq_release();

	return 0;
}

static int spawn(struct task_struct **thread, int (*fn)(void *), const char *name, int priority)
{
	struct sched_attr attr = { .sched_policy = SCHED_FIFO, .sched_priority = priority };
	struct task_struct *p = kthread_create(fn, NULL, "plugsched/%s", name);
	int err;

	if (IS_ERR(p))
		return PTR_ERR(p);

	/* It ends by itself, and is waited for later. */
	*thread = get_task_struct(p);
	err = sched_setattr_nocheck(p, &attr);
	wake_up_process(p);

	return err;
}

/* Wait until the threads of a run that is over have left the module's code. */
void plugsched_guard_reap(void)
{
	if (watcher)
		kthread_stop_put(watcher);
	if (undoer)
		kthread_stop_put(undoer);

	/* A thread that is stopped before its first run does nothing at all. */
	plugsched_dues_stop();
	module_put(xchg(&run->fallback, NULL));
	watcher = NULL;
	undoer = NULL;
}

/* Get ready for a run, with a trial of so many @seconds or none. The last one is over. */
int plugsched_guard_start(unsigned int seconds)
{
	int err;

	plugsched_guard_reap();
	*run = (struct plugsched_guard){ .seconds = seconds };
	plugsched_verdict_set(PLUGSCHED_NONE);

	err = has_to_look() ? plugsched_dues_start() : 0;
	err = err ?: spawn(&watcher, watch, "watch", PLUGSCHED_UNDO_PRIO + 1);
	err = err ?: spawn(&undoer, undo, "undo", PLUGSCHED_UNDO_PRIO);
	if (err)
		plugsched_guard_reap();

	return err;
}
