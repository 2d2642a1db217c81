// SPDX-License-Identifier: GPL-2.0
/*
 * Know which groups may be throttled, without visiting them all in the pause.
 *
 * No list has a CPU's throttled queues. But a queue is throttled only while its
 * group's period timer runs, and that stops when the group idles. So the groups
 * are visited ahead of the pause, while a probe notes each timer that starts.
 */
#include <linux/bitmap.h>
#include <linux/cgroup.h>
#include <linux/sizes.h>
#include <trace/events/timer.h>

#include "internals.h"
#include "runtime.h"

#if defined(CONFIG_CFS_BANDWIDTH) && COMPAT_DELAYS_GROUPS && COMPAT_THROTTLES_QUEUES

#define MAX_GROUP_IDS	SZ_128K

/* By css ID, which needs no reference: a timer may rearm while its group is being freed. */
static DECLARE_BITMAP(active_quotas, MAX_GROUP_IDS);
static bool is_quota_missed;

/* The switch for which the probe runs. */
static struct plugsched_switch *quota_switch;

static void note_quota(struct task_group *tg)
{
	if (tg->css.id < MAX_GROUP_IDS)
		set_bit(tg->css.id, active_quotas);
	else
		WRITE_ONCE(is_quota_missed, true);
}

static bool is_edited_code(const struct plugsched_switch *sw, unsigned long address)
{
	if (sw->from && address >= sw->from->text_start && address < sw->from->text_end)
		return true;

	return address - (unsigned long)plugsched_text < plugsched_text_size;
}

/* Further arguments follow, which differ between stable releases. */
static void on_hrtimer_start(void *sw, struct hrtimer *timer)
{
	/* An edit may have given some period timers a callback of its own. */
	if (is_edited_code(sw, (unsigned long)timer->function))
		WRITE_ONCE(is_quota_missed, true);
	else if (timer->function == root_task_group.cfs_bandwidth.period_timer.function)
		note_quota(container_of(timer, struct task_group, cfs_bandwidth.period_timer));
}

/* If this fails, or the first quota is set afterwards, the pause visits every group. */
void plugsched_quotas_begin(struct plugsched_switch *sw)
{
	struct task_group *tg;

	if (!static_key_enabled(&__cfs_bandwidth_used))
		return;

	bitmap_zero(active_quotas, MAX_GROUP_IDS);
	is_quota_missed = false;
	if (tracepoint_probe_register(&__tracepoint_hrtimer_start, on_hrtimer_start, sw))
		return;

	quota_switch = sw;

	guard(rcu)();
	list_for_each_entry_rcu(tg, &task_groups, list) {
		struct cfs_bandwidth *quota = &tg->cfs_bandwidth;

		/* A timer is started under this lock, so either we see it or the probe does. */
		guard(raw_spinlock_irqsave)(&quota->lock);

		/* While a quota is being removed, its timer may stop before all is unthrottled. */
		if (quota->period_active || !list_empty(&quota->throttled_cfs_rq))
			note_quota(tg);
	}
}

void plugsched_quotas_end(void)
{
	if (!quota_switch)
		return;

	tracepoint_probe_unregister(&__tracepoint_hrtimer_start, on_hrtimer_start, quota_switch);
	tracepoint_synchronize_unregister();
	quota_switch = NULL;
}

static void visit_if_throttled(struct task_group *tg, void (*fn)(struct cfs_rq *cfs_rq))
{
	struct cfs_rq *cfs_rq = compat_group_queue(tg, smp_processor_id());

	if (cfs_rq->throttled)
		fn(cfs_rq);
}

/*
 * In the pause: call @fn for each throttled queue of this CPU. Emptying a run
 * queue may start a timer, but throttles nothing.
 */
void plugsched_visit_throttled(void (*fn)(struct cfs_rq *cfs_rq))
{
	struct task_group *tg;
	unsigned int id;

	if (!static_key_enabled(&__cfs_bandwidth_used))
		return;

	guard(rcu)();

	if (!quota_switch || READ_ONCE(is_quota_missed)) {
		list_for_each_entry_rcu(tg, &task_groups, list)
			visit_if_throttled(tg, fn);
		return;
	}

	for_each_set_bit(id, active_quotas, MAX_GROUP_IDS) {
		struct cgroup_subsys_state *css = css_from_id(id, &cpu_cgrp_subsys);

		/* A group that has been released has no children, and so no delayed ones. */
		if (css)
			visit_if_throttled(container_of(css, struct task_group, css), fn);
	}
}

#else
void plugsched_quotas_begin(struct plugsched_switch *sw) { }
void plugsched_quotas_end(void) { }
void plugsched_visit_throttled(void (*fn)(struct cfs_rq *cfs_rq)) { }
#endif
