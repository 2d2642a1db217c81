// SPDX-License-Identifier: GPL-2.0
/*
 * Switch between this module's scheduler and whichever one runs: the hooks and
 * the retries.
 *
 * All of it runs under klp_mutex, which every runtime can name and which also
 * keeps livepatches still.
 */
#include <linux/delay.h>
#include <linux/kprobes.h>

#include "internals.h"
#include "plugsched.h"
#include "runtime.h"

#define MAX_BACKOFF_MS		200
#define TRIES_WITH_PREEMPTION	2
#define TRIES_PER_PREPARATION	16
#define TRIES_WITH_HOLDS	10

/* That of the latest switch to this scheduler. Another runtime may be the one to end it. */
static const struct plugsched_observer *observer;

int __weak plugsched_setup(void)
{
	return 0;
}

void __weak plugsched_started(void)
{
}

void __weak plugsched_teardown(void)
{
}

static void teardown(void)
{
	plugsched_initcalls_undo();
	plugsched_teardown();
	plugsched_fields_stop_timers();
	plugsched_initcalls_forget();
	rcu_barrier();
	plugsched_state_release();
	plugsched_fields_detach();
}

static int map(void)
{
	plugsched_derived_prepare();

	return plugsched_alias_map();
}

static void restore(unsigned int part, unsigned int parts)
{
	plugsched_text_restore(part, parts);
	if (!part)
		plugsched_values_restore();
}

static void retire(void)
{
	observer->end();
	plugsched_probes_allow();
	teardown();
	plugsched_derived_update();
	plugsched_domains_rebuild();
}

static struct plugsched_scheduler self = {
	.module		= THIS_MODULE,
	.map		= map,
	.check_restore	= plugsched_text_check_restore,
	.restore	= restore,
	.unmap		= plugsched_alias_unmap,
	.retire		= retire,
};

/*
 * With full preemption, a waker is preempted right where the scheduler enables
 * preemption again, so under load some task always waits inside it. Those tasks
 * drain once preemption is voluntary or lazy. Returns whether it was full before.
 */
static bool set_full_preemption(bool full)
{
#ifdef CONFIG_PREEMPT_DYNAMIC
	bool was_full = preempt_model_full();

	if (full ? compat_preemption_is_calm() : was_full)
		sched_dynamic_update(sched_dynamic_mode(full ? "full" : COMPAT_CALM_PREEMPTION));

	return was_full;
#else
	return false;
#endif
}

static bool may_retry(const struct plugsched_switch *sw, int err, unsigned long deadline)
{
	/* A task that is held misses its wakeups, so its program stands still. */
	if (sw->nr_held && sw->tries >= TRIES_WITH_HOLDS)
		return false;

	return err == -EBUSY && time_before(jiffies, deadline) && !signal_pending(current);
}

static int pause_until(struct plugsched_switch *sw, unsigned long deadline)
{
	bool was_full = false;
	int err;

	/* A probe that was just removed is in the text until the optimizer has run. */
	wait_for_kprobe_optimizer();

	do {
		err = plugsched_pause_prepare(sw);
		if (err)
			break;

		/* Preparing takes RCU grace periods, but the suspects pile up without it. */
		while (may_retry(sw, err = plugsched_pause(sw), deadline)) {
			if (sw->tries == TRIES_WITH_PREEMPTION) {
				unsigned long start = jiffies;

				/* Under load that is slow, and would leave no time to profit. */
				was_full = set_full_preemption(false);
				deadline += jiffies - start;
			}

			msleep_interruptible(min(10 * sw->tries, MAX_BACKOFF_MS));
			if (sw->tries % TRIES_PER_PREPARATION == 0 || plugsched_stacks_overflowed())
				break;

			plugsched_holds_take(sw);
		}

		plugsched_pause_finish(sw);
	} while (may_retry(sw, err, deadline));

	if (was_full)
		set_full_preemption(true);

	return err;
}

static int enter(struct plugsched_switch *sw, unsigned long deadline)
{
	int err;

	self.text_start = (unsigned long)plugsched_text;
	self.text_end = self.text_start + plugsched_text_size;
	observer = sw->observer;

	/* rmmod must fail for as long as the kernel's text leads here. */
	if (!try_module_get(THIS_MODULE))
		return -ENODEV;

	err = plugsched_fields_attach(sw->from ? sw->from->module : NULL);
	if (err) {
		plugsched_obstacle(sw, err == -EPROTO ?
				   "the running module uses the same holes; roll it back first" :
				   "the objects that exist cannot be given the new fields");
		goto detach;
	}

	plugsched_features_import();
	plugsched_derived_prepare();

	err = plugsched_setup();
	if (err) {
		plugsched_obstacle(sw, "plugsched_setup() failed");
		err = err < 0 && err != -EBUSY ? err : -EINVAL;
		plugsched_state_release();
		goto detach;
	}

	err = pause_until(sw, deadline);
	if (!err)
		return 0;

	teardown();
	goto put;
detach:
	plugsched_fields_detach();
put:
	module_put(THIS_MODULE);

	return err;
}

static int switch_recorded(struct plugsched_switch *sw, struct plugsched_record *record,
			   unsigned long deadline)
{
	int err;

	if (record->version > PLUGSCHED_VERSION) {
		plugsched_obstacle(sw, "a newer plugsched's module runs; roll it back first");
		return -EPROTO;
	}

	sw->from = record->running;
	sw->from_waits_at = sw->from ? plugsched_waits_of(sw->from->module) : NULL;
	sw->rebuild = plugsched_builds_queues ||
		      (sw->from && plugsched_needs_rebuild(sw->from->module));
	err = sw->from ? 0 : plugsched_ext_exclude(sw);
	if (err)
		return err;

	err = sw->enter ? enter(sw, deadline) : pause_until(sw, deadline);
	if (err ? !sw->from : !sw->enter)
		plugsched_ext_admit();
	if (err)
		return err;

	record->version = PLUGSCHED_VERSION;
	record->running = sw->enter ? &self : NULL;

	if (sw->from) {
		sw->from->retire();
		/* Not in retire(), which must not return into a module that may be gone. */
		module_put(sw->from->module);
	}

	if (sw->enter) {
		plugsched_probes_warn();
		plugsched_features_import();
		plugsched_derived_update();
		plugsched_initcalls_run();
		plugsched_started();
		plugsched_domains_rebuild();
	}

	return 0;
}

/* Enter this scheduler, which is not running, or leave it, which is. */
int plugsched_switch(struct plugsched_switch *sw, unsigned int timeout_ms)
{
	struct plugsched_record *record;
	int err;

	lockdep_assert_held(&klp_mutex);

	record = plugsched_record_open();
	if (!record)
		return -ENOMEM;

	err = switch_recorded(sw, record, jiffies + msecs_to_jiffies(timeout_ms));
	plugsched_record_close(record);

	return err;
}
