// SPDX-License-Identifier: GPL-2.0
/*
 * A trial: roll back unless somebody confirms in time, or if a task starves.
 *
 * It takes two real-time threads, which exist before the switch. One rolls
 * back, and may block on a starved task. The other blocks on nothing: it passes
 * the verdict, and then rescues starved tasks until the rollback is done.
 *
 * A trial leaves TRIAL_RUNNING by cmpxchg(), so it has exactly one outcome.
 * start_mutex orders whole trials, and nests outside klp_mutex. Neither thread
 * takes it.
 */
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/pid.h>
#include <linux/sched/task.h>
#include <linux/sysfs.h>
#include <linux/wait.h>
#include <uapi/linux/sched/types.h>

#include "runtime.h"

#define WATCH_MS	200
#define RESCUE_MS	20
#define RETRY_MS	1000

static unsigned int starve_ms = 10000;
module_param(starve_ms, uint, 0644);
MODULE_PARM_DESC(starve_ms, "How long a runnable task may wait in a trial (default: 10000)");

enum trial_state {
	TRIAL_NONE,
	TRIAL_ARMED,		/* the switch is under way */
	TRIAL_RUNNING,
	TRIAL_CONFIRMED,
	TRIAL_ENDED,		/* by a switch that somebody asked for */
	TRIAL_EXPIRED,
	TRIAL_STARVED,
};

static const char * const state_names[] = {
	[TRIAL_NONE]		= "none",
	[TRIAL_ARMED]		= "none",
	[TRIAL_RUNNING]		= "running",
	[TRIAL_CONFIRMED]	= "confirmed",
	[TRIAL_ENDED]		= "ended",
	[TRIAL_EXPIRED]		= "expired",
	[TRIAL_STARVED]		= "starved",
};

static DEFINE_MUTEX(start_mutex);
static DECLARE_WAIT_QUEUE_HEAD(decided);

static struct {
	enum trial_state	state;
	unsigned int		seconds;
	unsigned long		deadline;

	struct task_struct	*watcher;
	struct task_struct	*undoer;
	bool			undone;
	bool			outdated;	/* by a later switch to this scheduler */

	/* The scheduler that ran before, if it can be gone back to. */
	struct module		*fallback;
	plugsched_resume_t	resume;
	char			fallback_name[MODULE_NAME_LEN];

	pid_t			starved_pid;
	char			starved_comm[TASK_COMM_LEN];
	unsigned int		rescues;
} trial;

static enum trial_state state(void)
{
	/* Pairs with every change of state, which publishes what belongs to it. */
	return smp_load_acquire(&trial.state);
}

static bool decide(enum trial_state outcome)
{
	if (cmpxchg(&trial.state, TRIAL_RUNNING, outcome) != TRIAL_RUNNING)
		return false;

	wake_up_all(&decided);

	return true;
}

/* A trial that never began is over once its threads are told to stop. */
static bool is_decided(void)
{
	return state() > TRIAL_RUNNING || kthread_should_stop();
}

static bool has_failed(void)
{
	return state() == TRIAL_EXPIRED || state() == TRIAL_STARVED;
}

/* In the pause that makes this scheduler run. Whoever asked may never run again. */
static void on_begin(void)
{
	if (state() != TRIAL_ARMED) {
		WRITE_ONCE(trial.outdated, true);
		return;
	}

	trial.deadline = jiffies + (unsigned long)trial.seconds * HZ;
	/* See state(). */
	smp_store_release(&trial.state, TRIAL_RUNNING);
}

/* This scheduler has stopped running. */
static void on_end(void)
{
	decide(TRIAL_ENDED);
}

/* Every switch comes this way, since any of them may begin, end or outdate a trial. */
int plugsched_set_enabled(bool enabled)
{
	static const struct plugsched_observer observer = { .begin = on_begin, .end = on_end };

	return plugsched_request(enabled, &observer);
}

bool plugsched_trial_unconfirmed(void)
{
	return state() == TRIAL_RUNNING || (has_failed() && !READ_ONCE(trial.undone));
}

static void judge(struct task_struct *p, unsigned int overdue_ms)
{
	if (overdue_ms < READ_ONCE(starve_ms) || state() != TRIAL_RUNNING)
		return;

	trial.starved_pid = task_pid_nr(p);
	plugsched_copy_comm(trial.starved_comm, p);
	if (decide(TRIAL_STARVED))
		pr_err("task %d (%s) has waited %u ms too long to run; rolling back\n",
		       trial.starved_pid, trial.starved_comm, overdue_ms);
}

/* Not on the timer wheel, whose softirq may be left to a starved ksoftirqd. */
static void nap(unsigned int ms)
{
	ktime_t timeout = ms_to_ktime(ms);

	set_current_state(TASK_IDLE);
	schedule_hrtimeout(&timeout, HRTIMER_MODE_REL);
}

static int watch(void *unused)
{
	static const struct plugsched_scan scan = { .period_ms = WATCH_MS, .fn = judge };

	while (!is_decided()) {
		nap(WATCH_MS);
		if (state() != TRIAL_RUNNING)
			continue;

		plugsched_waits_scan(&scan);
		if (time_after(jiffies, trial.deadline) && decide(TRIAL_EXPIRED))
			pr_warn("not confirmed within %u s; rolling back\n", trial.seconds);
	}

	while (plugsched_trial_unconfirmed()) {
		WRITE_ONCE(trial.rescues, trial.rescues + plugsched_rescue(RESCUE_MS));
		nap(RESCUE_MS);
	}

	plugsched_rescue_end();
	plugsched_waits_forget();
	plugsched_dues_stop();

	return 0;
}

/* Returns false if it has to be tried again. */
static bool roll_back(void)
{
	guard(mutex)(&klp_mutex);

	if (plugsched_running()) {
		if (plugsched_set_enabled(false))
			return false;

		/* If this fails it says why, and the built-in scheduler stays. */
		if (trial.fallback)
			trial.resume();
	}

	WRITE_ONCE(trial.undone, true);

	return true;
}

static int undo(void *unused)
{
	/* An idle sleep: a long trial is no hung task, and adds nothing to the load. */
	wait_event_idle(decided, is_decided());

	while (has_failed() && !roll_back())
		nap(RETRY_MS);

	module_put(xchg(&trial.fallback, NULL));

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

/* Wait until the threads of a trial that is over have left the module's code. */
void plugsched_trial_reap(void)
{
	if (trial.watcher)
		kthread_stop_put(trial.watcher);
	if (trial.undoer)
		kthread_stop_put(trial.undoer);

	/* A thread that is stopped before its first run does nothing at all. */
	plugsched_dues_stop();
	module_put(xchg(&trial.fallback, NULL));
	trial.watcher = NULL;
	trial.undoer = NULL;
}

static int switch_on_trial(void)
{
	int err;

	guard(mutex)(&klp_mutex);

	if (plugsched_running())
		return -EALREADY;

	trial.fallback = plugsched_get_resumable(&trial.resume);
	strscpy(trial.fallback_name, trial.fallback ? trial.fallback->name : "", MODULE_NAME_LEN);

	/* No other switch can find it so: the mutex is held until this one is over. */
	WRITE_ONCE(trial.state, TRIAL_ARMED);
	WRITE_ONCE(trial.outdated, false);
	err = plugsched_set_enabled(true);
	if (err)
		WRITE_ONCE(trial.state, TRIAL_NONE);

	return err;
}

int plugsched_trial_start(unsigned int seconds)
{
	int err;

	if (!seconds || seconds > PLUGSCHED_MAX_TRIAL)
		return -ERANGE;

	guard(mutex)(&start_mutex);

	if (plugsched_trial_unconfirmed())
		return -EALREADY;

	plugsched_trial_reap();
	memset(&trial, 0, sizeof(trial));
	trial.seconds = seconds;

	err = plugsched_dues_start() ?:
	      spawn(&trial.watcher, watch, "watch", PLUGSCHED_UNDO_PRIO + 1) ?:
	      spawn(&trial.undoer, undo, "undo", PLUGSCHED_UNDO_PRIO) ?:
	      switch_on_trial();
	if (err)
		plugsched_trial_reap();

	return err;
}

/* Succeeds also if no trial is going on, unless the last one has failed. */
int plugsched_trial_confirm(void)
{
	guard(mutex)(&start_mutex);

	if (!decide(TRIAL_CONFIRMED))
		return has_failed() && !READ_ONCE(trial.outdated) ? -ETIME : 0;

	/* On return, the fallback can be removed. */
	plugsched_trial_reap();
	pr_info("the trial is confirmed\n");

	return 0;
}

ssize_t plugsched_trial_show(char *buf)
{
	enum trial_state now;
	int len;

	guard(mutex)(&start_mutex);

	now = READ_ONCE(trial.outdated) ? TRIAL_NONE : state();
	len = sysfs_emit(buf, "state: %s\n", state_names[now]);

	if (now == TRIAL_RUNNING)
		len += sysfs_emit_at(buf, len, "seconds_left: %ld\n",
				     DIV_ROUND_UP(max((long)(trial.deadline - jiffies), 0L), HZ));
	if (now != TRIAL_NONE && trial.fallback_name[0])
		len += sysfs_emit_at(buf, len, "fallback: %s\n", trial.fallback_name);
	if (now == TRIAL_STARVED)
		len += sysfs_emit_at(buf, len, "task: %d %s\n",
				     trial.starved_pid, trial.starved_comm);
	if (now == TRIAL_STARVED || now == TRIAL_EXPIRED)
		len += sysfs_emit_at(buf, len, "rescues: %u\n", READ_ONCE(trial.rescues));

	return len;
}
