// SPDX-License-Identifier: GPL-2.0
/*
 * Follow tasks, run queues, groups and domains from birth to death, so that each
 * struct in them that has new fields has a side.
 *
 * Hooks are installed before the existing objects are visited, so none is missed.
 * They are ftrace callbacks, which any number of modules can have at once, on
 * functions that cannot be inlined. A callback can neither sleep nor fail. So
 * before the switch, a lack of memory is noted, and refuses the switch. After it,
 * the plugin has the new scheduler call plugsched_admit_*(), which can do both.
 */
#include <linux/ftrace.h>
#include <linux/sched/signal.h>
#include <linux/sched/stat.h>

#include "internals.h"
#include "runtime.h"

/* For objects that were in the last stretch of their life, or the first, at the setup. */
#define SPARES		(64 + 4 * nr_cpu_ids)

static bool starved;

/* This module has a bank of the holes, and then is wiping it. */
static bool has_bank, is_wiping;

/* The parts of one kind of object, which are next to each other. */
struct parts {
	const struct plugsched_part	*first;
	const struct plugsched_part	*end;
};

static struct parts parts_of(enum plugsched_owner kind)
{
	const struct plugsched_part *last = plugsched_parts + plugsched_nr_parts;
	struct parts parts = { plugsched_parts };

	while (parts.first < last && parts.first->owner != kind)
		parts.first++;
	for (parts.end = parts.first; parts.end < last && parts.end->owner == kind; )
		parts.end++;

	return parts;
}

static int attach(enum plugsched_owner kind, const void *object, const void *model, gfp_t gfp)
{
	int err = 0;

	for (struct parts p = parts_of(kind); object && !err && p.first < p.end; p.first++)
		err = plugsched_sides_attach(object + p.first->offset, p.first->id,
					     model ? model + p.first->offset : NULL, gfp);

	return err;
}

/* Where nothing can sleep: from the spares that were reserved for it, while they last. */
static int attach_reserved(enum plugsched_owner kind, const void *object)
{
	return attach(kind, object, NULL, 0) ? attach(kind, object, NULL, GFP_NOWAIT) : 0;
}

static void retire_parts(enum plugsched_owner kind, const void *object)
{
	for (struct parts p = parts_of(kind); object && p.first < p.end; p.first++)
		plugsched_sides_retire(object + p.first->offset, p.first->id);
}

static int reserve(enum plugsched_owner kind, unsigned int count)
{
	int err = 0;

	for (struct parts p = parts_of(kind); !err && p.first < p.end; p.first++)
		err = plugsched_sides_reserve(p.first->id, count, SPARES);

	return err;
}

static void *argument(struct ftrace_regs *regs, unsigned int n)
{
	return (void *)ftrace_regs_get_argument(regs, n);
}

static void on_copy_task(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			 struct ftrace_regs *regs)
{
	void *child = argument(regs, 0), *parent = argument(regs, 1);

	/* A fork that fails early frees its task without the other hook. */
	retire_parts(PLUGSCHED_TASK, child);

	/* So the sides that point into the task come later. */
	for (struct parts p = parts_of(PLUGSCHED_TASK); p.first < p.end; p.first++) {
		if (!plugsched_shapes[p.first->id].in_hole &&
		    plugsched_sides_attach(child + p.first->offset, p.first->id,
					   parent + p.first->offset, GFP_NOWAIT))
			WRITE_ONCE(starved, true);
	}
}

static void on_free_task(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			 struct ftrace_regs *regs)
{
	retire_parts(PLUGSCHED_TASK, argument(regs, 0));
}

/* The child has been copied, and can no longer be freed unseen. */
static void on_forked(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
		      struct ftrace_regs *regs)
{
	void *child = argument(regs, 0);

	if (attach(PLUGSCHED_TASK, child, NULL, GFP_NOWAIT))
		WRITE_ONCE(starved, true);

	guard(preempt)();

	for (struct parts p = parts_of(PLUGSCHED_TASK); p.first < p.end; p.first++) {
		if (READ_ONCE(is_wiping))
			plugsched_hole_wipe(plugsched_hole(child + p.first->offset, p.first->id),
					    p.first->id);
	}
}

/*
 * A task in the last stretch of its exit is on no list, and a use of a hole gives it no
 * side. But it may outlive this scheduler, and so has to be known to the wiping.
 */
static void on_dead(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
		    struct ftrace_regs *regs)
{
	attach_reserved(PLUGSCHED_TASK, current);
}

static void adopt(struct task_struct *p, void *unused)
{
	if (p->flags & PF_EXITING)
		attach(PLUGSCHED_TASK, p, NULL, 0);
}

/* The same in the pause, for one that is queued, and may not get that far. */
void plugsched_fields_adopt_exiting(void)
{
	if (has_bank)
		plugsched_visit_queued(adopt, NULL);
}

int plugsched_admit_task(struct task_struct *p)
{
	return reserve(PLUGSCHED_TASK, 0) ?: attach(PLUGSCHED_TASK, p, current, GFP_KERNEL);
}

static int reserve_groups(unsigned int count)
{
	return reserve(PLUGSCHED_GROUP, count) ?:
	       reserve(PLUGSCHED_QUEUE, count * num_possible_cpus()) ?:
	       reserve(PLUGSCHED_ENTITY, count * num_possible_cpus());
}

#ifdef CONFIG_FAIR_GROUP_SCHED
static int attach_group(struct task_group *tg)
{
	int cpu, err = attach_reserved(PLUGSCHED_GROUP, tg);

	for_each_possible_cpu(cpu) {
		err = err ?: attach_reserved(PLUGSCHED_QUEUE, compat_group_queue(tg, cpu)) ?:
			     attach_reserved(PLUGSCHED_ENTITY, compat_group_entity(tg, cpu));
	}

	return err;
}

/* Under this scheduler, the spares that plugsched_admit_group() has reserved are used up. */
static void on_new_group(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			 struct ftrace_regs *regs)
{
	if (attach_group(argument(regs, 0)))
		WRITE_ONCE(starved, true);
}

/* It may be only partly built. */
static void on_free_group(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			  struct ftrace_regs *regs)
{
	struct task_group *tg = argument(regs, 0);
	int cpu;

	for_each_possible_cpu(cpu) {
		retire_parts(PLUGSCHED_QUEUE, compat_group_queue(tg, cpu));
		retire_parts(PLUGSCHED_ENTITY, compat_group_entity(tg, cpu));
	}
	retire_parts(PLUGSCHED_GROUP, tg);
}

static int attach_groups(void)
{
	unsigned int count = 0;
	struct task_group *tg;
	int err;

	scoped_guard(rcu) {
		list_for_each_entry_rcu(tg, &task_groups, list)
			count++;
	}

	err = reserve_groups(count);

	guard(rcu)();

	list_for_each_entry_rcu(tg, &task_groups, list)
		err = err ?: attach_group(tg);

	return err;
}
#else
static int attach_groups(void) { return 0; }
#endif

/* The group's queues and entities do not exist yet. Each takes a spare when it is first used. */
int plugsched_admit_group(struct task_group *tg)
{
	plugsched_sides_disown();

	return reserve_groups(1);
}

/*
 * The structs of the topology take a spare when they are first used, and the plugin
 * has the code that frees one retire its side. Until the switch, one that is freed
 * leaves its side behind, which is still as good as new for the next at its address.
 */
int plugsched_admit_domains(void *unused)
{
	/* On a NUMA level, each CPU has a group for each node. Two generations exist at once. */
	unsigned int most = 2 * nr_cpu_ids * (sched_domain_level_max + 2) * nr_node_ids;
	int err = 0;

	plugsched_sides_disown();

	for (struct parts p = parts_of(PLUGSCHED_TOPOLOGY); !err && p.first < p.end; p.first++)
		err = plugsched_sides_reserve(p.first->id, 0, most);

	return err;
}

/* Deaths come first, so that whatever gets a side also loses it. */
static struct plugsched_hook task_hooks[] = {
	{ "arch_release_task_struct", on_free_task },
	{ "arch_dup_task_struct", on_copy_task },
	{ "copy_creds", on_forked },
	{ "sched_post_fork", on_forked },	/* for one that was under way at the setup */
	{ }
};

static struct plugsched_hook hole_hooks[] = {
	{ "do_task_dead", on_dead },
	{ }
};

static struct plugsched_hook group_hooks[] = {
#ifdef CONFIG_FAIR_GROUP_SCHED
	{ "free_fair_sched_group", on_free_group },
	{ "online_fair_sched_group", on_new_group },
#endif
	{ }
};

static bool has_parts(enum plugsched_owner kind)
{
	return parts_of(kind).first < parts_of(kind).end;
}

static int attach_tasks(void)
{
	int err = reserve(PLUGSCHED_TASK, READ_ONCE(nr_threads));
	struct task_struct *g, *p;

	guard(rcu)();

	for_each_process_thread(g, p)
		err = err ?: attach_reserved(PLUGSCHED_TASK, p);

	return err;
}

/* A module of the first release may have fields of its own in any hole, and wipes none. */
static int claim_bank(struct module *predecessor)
{
	if (plugsched_sides_visit(plugsched_hole_is_dirty, true)) {
		if (predecessor && plugsched_bank_of(predecessor) < 0)
			return -EPROTO;

		plugsched_sides_visit(plugsched_hole_wipe, true);
	}
	has_bank = true;

	return 0;
}

/* A child of a task that is still dirty has either its side by now, or on_forked() ahead. */
static void wipe_bank(void)
{
	WRITE_ONCE(is_wiping, true);
	synchronize_rcu();
	plugsched_sides_visit(plugsched_hole_wipe, true);

	/* Give such a child the time to get there. */
	if (has_parts(PLUGSCHED_TASK))
		synchronize_rcu_tasks();

	has_bank = false;
}

/* On failure too, plugsched_fields_detach() has to follow. */
int plugsched_fields_attach(struct module *predecessor)
{
	bool has_groups = has_parts(PLUGSCHED_GROUP) || has_parts(PLUGSCHED_QUEUE) ||
			  has_parts(PLUGSCHED_ENTITY);
	int cpu, kind, err;

	starved = false;
	is_wiping = false;
	if (!plugsched_nr_parts)
		return 0;

	plugsched_holes_choose(predecessor);

	err = plugsched_sides_init();
	if (!err && has_parts(PLUGSCHED_TASK))
		err = plugsched_hooks_install(task_hooks);
	if (!err && has_parts(PLUGSCHED_TASK) && plugsched_nr_hole_uses)
		err = plugsched_hooks_install(hole_hooks);
	if (!err && has_groups)
		err = plugsched_hooks_install(group_hooks);

	for_each_possible_cpu(cpu) {
		err = err ?: attach(PLUGSCHED_RQ, cpu_rq(cpu), NULL, GFP_KERNEL) ?:
			     attach(PLUGSCHED_TASK, cpu_rq(cpu)->idle, NULL, GFP_KERNEL);
	}
	err = err ?: attach_tasks() ?: attach_groups() ?: plugsched_admit_domains(NULL);

	for (kind = 0; kind < PLUGSCHED_NR_OWNERS; kind++)
		err = err ?: reserve(kind, 0);

	return err || !plugsched_nr_hole_uses ? err : claim_bank(predecessor);
}

/* The scheduler has stopped. One timer's callback may arm another. */
void plugsched_fields_stop_timers(void)
{
	while (plugsched_nr_timers && plugsched_sides_visit(plugsched_timers_stop, false))
		;
}

/* Whether an object has gone without its side. In the pause, no hook is running. */
bool plugsched_fields_starved(void)
{
	return READ_ONCE(starved);
}

/* The scheduler has stopped, and its teardown hook has run. */
void plugsched_fields_detach(void)
{
	if (!plugsched_nr_parts)
		return;

	plugsched_fields_stop_timers();
	if (has_bank)
		wipe_bank();

	plugsched_hooks_remove(hole_hooks);
	plugsched_hooks_remove(task_hooks);
	plugsched_hooks_remove(group_hooks);

	/* For a lookup in an interrupt, or in a callback that the teardown has cancelled. */
	synchronize_rcu();
	plugsched_sides_exit();
}
