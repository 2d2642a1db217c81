// SPDX-License-Identifier: GPL-2.0
/*
 * Make sure that no task is inside code that is about to be retired.
 *
 * A stack changes only while its task runs. So all stacks are inspected ahead
 * of the pause, while a probe on sched_switch notes each task that runs. The
 * pause then has only these suspects to inspect:
 *
 *  - tasks that were running, or inside retired code, on the first pass;
 *  - tasks that ran since, each of which was switched out for the stoppers;
 *  - queued tasks that are exiting, and so may have left the task list.
 *
 * Its length therefore does not depend on how many tasks sleep throughout.
 */
#include <linux/bsearch.h>
#include <linux/hash.h>
#include <linux/sched/signal.h>
#include <linux/sched/stat.h>
#include <linux/slab.h>
#include <trace/events/sched.h>

#include "internals.h"
#include "runtime.h"

/* Room for tasks that are born during an attempt. */
#define SPARE_SUSPECTS	4096

/* A set that any CPU can add to under its rq lock. It holds references. */
static struct {
	struct task_struct	**list;
	struct task_struct	**hash;
	unsigned int		capacity;
	unsigned int		hash_bits;
	atomic_t		count;		/* past capacity on overflow */
	atomic_t		inspected;
} suspects;

static DEFINE_PER_CPU(u64, stopped_at);

static void suspect(struct task_struct *p)
{
	unsigned int slot = hash_ptr(p, suspects.hash_bits), index;
	struct task_struct *found;

	/* Racing CPUs overshoot by one each, which the hash has room for. */
	if (plugsched_stacks_overflowed())
		return;

	while ((found = READ_ONCE(suspects.hash[slot]) ?: cmpxchg(&suspects.hash[slot], NULL, p))) {
		if (found == p)
			return;
		slot = (slot + 1) & (BIT(suspects.hash_bits) - 1);
	}

	index = atomic_fetch_inc(&suspects.count);
	if (index < suspects.capacity)
		suspects.list[index] = get_task_struct(p);
}

static unsigned int nr_suspects(void)
{
	return min_t(unsigned int, atomic_read(&suspects.count), suspects.capacity);
}

static void on_sched_switch(void *data, bool preempt, struct task_struct *prev,
			    struct task_struct *next, unsigned int prev_state)
{
	if (prev_state != TASK_DEAD)
		suspect(prev);

	if (next == this_rq()->stop)
		__this_cpu_write(stopped_at, ktime_get_mono_fast_ns());
}

/* When the first CPU gave up its work for this pause. */
u64 plugsched_first_stopped(void)
{
	u64 first = ktime_get_mono_fast_ns();
	int cpu;

	for_each_online_cpu(cpu)
		first = min_not_zero(first, per_cpu(stopped_at, cpu));

	return first;
}

/* An interrupted task may be at a body's start, and a return address at its end. */
static int compare_body(const void *address, const void *element)
{
	const struct plugsched_body *body = element;

	if (address < plugsched_address(body->start))
		return -1;

	return address > plugsched_address(body->end);
}

static bool is_in_body(unsigned long address)
{
	const struct plugsched_body *body;

	body = __inline_bsearch((void *)address, plugsched_bodies, plugsched_nr_bodies,
				sizeof(*body), compare_body);

	/* All tasks are in the lower half of __schedule(), and none can stop in the upper. */
	return body && !body->split;
}

struct walk {
	const struct plugsched_switch	*sw;
	unsigned long			address;	/* of the last frame */
	bool				retired;
};

static bool check_frame(void *cookie, unsigned long address)
{
	struct walk *walk = cookie;
	const struct plugsched_scheduler *from = walk->sw->from;

	walk->address = address;
	if (from && address > from->text_start && address <= from->text_end)
		walk->retired = true;
	else if (walk->sw->enter)
		walk->retired = is_in_body(address);

	return !walk->retired;
}

/* @p must be unable to run. */
static bool stack_is_clear(struct task_struct *p, struct walk *walk)
{
	/* It will never run again, and its stack may be gone. */
	if (READ_ONCE(p->__state) == TASK_DEAD)
		return true;

	return plugsched_unwind(p, check_frame, walk);
}

/* The innermost address of retired code on the stack of @p, which must be unable to run, or 0. */
unsigned long plugsched_stacks_obstacle(struct task_struct *p, const struct plugsched_switch *sw)
{
	struct walk walk = { .sw = sw };

	return !stack_is_clear(p, &walk) && walk.retired ? walk.address : 0;
}

static int inspect_ahead(struct task_struct *p, void *sw)
{
	struct walk walk = { .sw = sw };

	if (task_curr(p) || !stack_is_clear(p, &walk))
		suspect(p);

	return 0;
}

static void free_suspects(void)
{
	unsigned int i;

	for (i = 0; i < nr_suspects(); i++)
		put_task_struct(suspects.list[i]);

	kvfree(suspects.list);
	kvfree(suspects.hash);
	memset(&suspects, 0, sizeof(suspects));
}

int plugsched_stacks_begin(struct plugsched_switch *sw)
{
	struct task_struct *g, *p;
	int cpu, err = -ENOMEM;

	suspects.capacity = 2 * (READ_ONCE(nr_threads) + nr_cpu_ids) + SPARE_SUSPECTS;
	suspects.hash_bits = order_base_2(2 * suspects.capacity);
	suspects.list = kvcalloc(suspects.capacity, sizeof(*suspects.list), GFP_KERNEL);
	suspects.hash = kvcalloc(BIT(suspects.hash_bits), sizeof(*suspects.hash), GFP_KERNEL);
	for_each_possible_cpu(cpu)
		per_cpu(stopped_at, cpu) = 0;

	if (suspects.list && suspects.hash)
		err = register_trace_sched_switch(on_sched_switch, NULL);
	if (err) {
		free_suspects();
		return err;
	}

	/*
	 * If the tracepoint was on already, a CPU may be past it with the old
	 * list of probes. That CPU still holds its rq lock, and its outgoing task
	 * is on_cpu, both of which task_call_func() waits for.
	 */
	guard(rcu)();
	for_each_process_thread(g, p)
		task_call_func(p, inspect_ahead, sw);

	return 0;
}

void plugsched_stacks_end(void)
{
	unregister_trace_sched_switch(on_sched_switch, NULL);
	tracepoint_synchronize_unregister();
	free_suspects();
}

/* Every pause is then refused, until the inspection begins anew. */
bool plugsched_stacks_overflowed(void)
{
	return atomic_read(&suspects.count) > suspects.capacity;
}

/* Each pause inspects all suspects, also those that an earlier one found clear. */
void plugsched_stacks_rewind(void)
{
	atomic_set(&suspects.inspected, 0);
}

static void inspect(struct task_struct *p, void *arg)
{
	struct plugsched_switch *sw = arg;
	struct walk walk = { .sw = sw };

	/* Every CPU is running this very code, from its stopper. */
	if (task_curr(p) || atomic_read(&sw->last.blocked))
		return;

	atomic_inc(&sw->last.nr_inspected);
	if (stack_is_clear(p, &walk) || atomic_xchg(&sw->last.blocked, 1))
		return;

	sw->last.blocker_pid = task_pid_nr(p);
	plugsched_copy_comm(sw->last.blocker_comm, p);
	snprintf(sw->last.obstacle, sizeof(sw->last.obstacle), "%s %ps",
		 walk.retired ? "inside" : "cannot be unwound past", (void *)walk.address - 1);
}

static void inspect_exiting(struct task_struct *p, void *sw)
{
	if (p->flags & PF_EXITING)
		inspect(p, sw);
}

/* Runs on all CPUs at once, which share the work. Sets @sw->last.blocked to refuse. */
void plugsched_stacks_inspect(struct plugsched_switch *sw)
{
	unsigned int index;

	if (plugsched_stacks_overflowed() && !atomic_xchg(&sw->last.blocked, 1))
		plugsched_obstacle(sw, "tasks are born faster than they can be inspected");

	plugsched_visit_queued(inspect_exiting, sw);

	while ((index = atomic_fetch_inc(&suspects.inspected)) < nr_suspects())
		inspect(suspects.list[index], sw);
}
