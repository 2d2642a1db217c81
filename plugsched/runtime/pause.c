// SPDX-License-Identifier: GPL-2.0
/*
 * One attempt to switch, with all CPUs stopped.
 *
 * Every CPU goes through the same phases, with a barrier after each. Only the
 * inspection can refuse, and it comes before any change. No lock is held across
 * a barrier, because siblings may share an rq lock. Interrupts are off and
 * nothing here allocates, frees or wakes, so the queues stay empty in between.
 */
#include <linux/cpu.h>
#include <linux/jump_label.h>
#include <linux/memory.h>
#include <linux/stop_machine.h>
#include <linux/sync_core.h>
#include <linux/timekeeping.h>

#include "runtime.h"

struct pause {
	struct plugsched_switch	*sw;
	atomic_t		parts;
	atomic_t		arrivals;
	unsigned int		barriers;	/* that all CPUs have passed */
	u64			phase_start;
};

/* Wait for all CPUs. The last to arrive charges the time to @phase. */
static void finish_phase(struct pause *pause, enum plugsched_phase phase)
{
	/* It cannot change before this CPU has arrived. */
	unsigned int next = READ_ONCE(pause->barriers) + 1;

	if (atomic_inc_return(&pause->arrivals) == next * num_online_cpus()) {
		u64 start = phase == PLUGSCHED_STOP ? plugsched_first_stopped() :
						      pause->phase_start;

		pause->phase_start = ktime_get_mono_fast_ns();
		pause->sw->last.phase_ns[phase] += pause->phase_start - start;

		/* Publishes the work of all CPUs, which their arrivals ordered. */
		smp_store_release(&pause->barriers, next);
	}

	smp_cond_load_acquire(&pause->barriers, VAL == next);
}

static int run_phases(void *arg)
{
	struct pause *pause = arg;
	unsigned int part = atomic_fetch_inc(&pause->parts);
	struct plugsched_switch *sw = pause->sw;
	LIST_HEAD(tasks);

	finish_phase(pause, PLUGSCHED_STOP);

	/* That cannot change while they are stopped, so all CPUs agree. */
	if (sw->enter && plugsched_fields_starved())
		return -ENOMEM;

	plugsched_stacks_inspect(sw);
	finish_phase(pause, PLUGSCHED_INSPECT);
	if (atomic_read(&sw->last.blocked))
		return -EBUSY;

	if (sw->enter)
		plugsched_fields_adopt_exiting();

	if (sw->rebuild) {
		atomic_add(plugsched_dequeue_all(&tasks), &sw->last.nr_requeued);
		finish_phase(pause, PLUGSCHED_DEQUEUE);
	}

	if (sw->from) {
		sw->from->restore(part, num_online_cpus());
		finish_phase(pause, PLUGSCHED_PATCH);
	}
	if (sw->enter) {
		plugsched_text_redirect(part, num_online_cpus());
		if (!part)
			plugsched_values_apply();
		finish_phase(pause, PLUGSCHED_PATCH);
	}

	/* Discard whatever this CPU has fetched of the old instructions. */
	sync_core();

	if (sw->enter && !part)
		sw->observer->begin();

	if (sw->rebuild) {
		plugsched_enqueue_all(&tasks);
		finish_phase(pause, PLUGSCHED_ENQUEUE);
	}

	return 0;
}

/* Returns 0, -EBUSY if a task is in the way, or another error for good. */
int plugsched_pause(struct plugsched_switch *sw)
{
	struct pause pause = { .sw = sw };
	int err = 0;

	sw->tries++;
	memset(&sw->last, 0, sizeof(sw->last));
	plugsched_stacks_rewind();

	/* Keep out everyone else who patches text, in the order that they lock in. */
#ifdef CONFIG_KPROBES
	guard(mutex)(&kprobe_mutex);
#endif
	if (sw->enter)
		err = plugsched_probes_check(sw);
	if (err)
		return err;

	cpus_read_lock();
	jump_label_lock();
	mutex_lock(&text_mutex);

	if (sw->from)
		err = sw->from->check_restore();
	if (err)
		plugsched_obstacle(sw, "a JMP was overwritten; see the kernel log");
	else
		err = stop_machine_cpuslocked(run_phases, &pause, cpu_online_mask);

	mutex_unlock(&text_mutex);
	jump_label_unlock();
	cpus_read_unlock();

	if (err == -ENOMEM)
		plugsched_obstacle(sw, "there is no memory for the new fields");
	if (!err && sw->enter)
		plugsched_probes_forbid();

	return err;
}

static void unmap(struct plugsched_switch *sw)
{
	if (sw->enter)
		plugsched_alias_unmap();
	if (sw->from)
		sw->from->unmap();
}

/* The slow part, which needs no CPU stopped and serves any number of pauses. */
int plugsched_pause_prepare(struct plugsched_switch *sw)
{
	int err = sw->from ? sw->from->map() : 0;

	if (!err && sw->enter)
		err = plugsched_alias_map();
	if (!err) {
		/* First, or each task that is moved would have to be inspected in the pause. */
		plugsched_holds_take(sw);
		err = plugsched_stacks_begin(sw);
	}
	if (err) {
		plugsched_holds_release();
		unmap(sw);
	} else if (sw->rebuild) {
		plugsched_quotas_begin(sw);
	}

	return err;
}

void plugsched_pause_finish(struct plugsched_switch *sw)
{
	plugsched_holds_release();
	plugsched_quotas_end();
	plugsched_stacks_end();
	unmap(sw);
}
