// SPDX-License-Identifier: GPL-2.0
/*
 * Follow tasks, run queues and groups from birth to death, so that each struct
 * in them that has new fields has a side.
 *
 * Hooks are installed before the existing objects are visited, so none is missed.
 * They are ftrace callbacks, which any number of modules can have at once, on
 * functions that cannot be inlined. A callback can neither sleep nor fail. So
 * before the switch, a lack of memory is noted, and refuses the switch. After it,
 * the plugin has the new scheduler call plugsched_admit_*(), which can do both.
 */
#include <linux/ftrace.h>
#include <linux/sched/signal.h>

#include "internals.h"
#include "runtime.h"

/* For objects that were in the last stretch of their life, or the first, at the setup. */
#define SPARES		(64 + 4 * nr_cpu_ids)

#define for_each_part(part, kind)								\
	for (const struct plugsched_part *part = plugsched_parts;				\
	     part < plugsched_parts + plugsched_nr_parts; part++)				\
		if (part->owner != (kind)) {} else

static bool starved;

static int attach(enum plugsched_owner kind, const void *object, const void *model, gfp_t gfp)
{
	int err = 0;

	for_each_part(part, kind) {
		if (object && !err)
			err = plugsched_sides_attach(object + part->offset, part->id,
						     model ? model + part->offset : NULL, gfp);
	}

	return err;
}

static void retire(enum plugsched_owner kind, const void *object, const void *owner)
{
	for_each_part(part, kind) {
		if (object)
			plugsched_sides_retire(object + part->offset, part->id, owner);
	}
}

static int reserve(enum plugsched_owner kind, unsigned int count)
{
	int err = 0;

	for_each_part(part, kind)
		err = err ?: plugsched_sides_reserve(part->id, count, SPARES);

	return err;
}

static void *argument(struct ftrace_regs *regs, unsigned int n)
{
	return (void *)ftrace_regs_get_argument(regs, n);
}

static void forget_task(struct task_struct *p)
{
	retire(PLUGSCHED_TASK, p, p);
	plugsched_sides_bury(p);
}

static void on_copy_task(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			 struct ftrace_regs *regs)
{
	/* A fork that fails early frees its task without the other hook. */
	forget_task(argument(regs, 0));

	if (attach(PLUGSCHED_TASK, argument(regs, 0), argument(regs, 1), GFP_NOWAIT))
		WRITE_ONCE(starved, true);
}

static void on_free_task(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			 struct ftrace_regs *regs)
{
	forget_task(argument(regs, 0));
}

/* For a fork that was under way at the setup. */
static void on_forked(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
		      struct ftrace_regs *regs)
{
	if (attach(PLUGSCHED_TASK, argument(regs, 0), NULL, GFP_NOWAIT))
		WRITE_ONCE(starved, true);
}

int plugsched_admit_task(struct task_struct *p)
{
	return reserve(PLUGSCHED_TASK, 0) ?: attach(PLUGSCHED_TASK, p, current, GFP_KERNEL);
}

#ifdef CONFIG_FAIR_GROUP_SCHED
static int attach_group(struct task_group *tg, gfp_t gfp)
{
	int cpu, err = attach(PLUGSCHED_GROUP, tg, NULL, gfp);

	for_each_possible_cpu(cpu) {
		err = err ?: attach(PLUGSCHED_QUEUE, tg->cfs_rq[cpu], NULL, gfp) ?:
			     attach(PLUGSCHED_ENTITY, tg->se[cpu], NULL, gfp);
	}

	return err;
}

/* Under this scheduler, the spares that plugsched_admit_group() has reserved are used up. */
static void on_new_group(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			 struct ftrace_regs *regs)
{
	if (attach_group(argument(regs, 0), 0) && attach_group(argument(regs, 0), GFP_NOWAIT))
		WRITE_ONCE(starved, true);
}

/* It may be only partly built. */
static void on_free_group(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			  struct ftrace_regs *regs)
{
	struct task_group *tg = argument(regs, 0);
	int cpu;

	for_each_possible_cpu(cpu) {
		retire(PLUGSCHED_QUEUE, tg->cfs_rq ? tg->cfs_rq[cpu] : NULL, tg);
		retire(PLUGSCHED_ENTITY, tg->se ? tg->se[cpu] : NULL, tg);
	}
	retire(PLUGSCHED_GROUP, tg, tg);
}

static void on_freed_group(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			   struct ftrace_regs *regs)
{
	plugsched_sides_bury(argument(regs, 0));
}

static int attach_groups(void)
{
	struct task_group *tg;
	int err = 0;

	guard(rcu)();

	list_for_each_entry_rcu(tg, &task_groups, list)
		err = err ?: attach_group(tg, GFP_ATOMIC);

	return err;
}
#else
static int attach_groups(void) { return 0; }
#endif

/* The group's queues and entities do not exist yet. Each takes a spare when it is first used. */
int plugsched_admit_group(struct task_group *tg)
{
	return reserve(PLUGSCHED_GROUP, 1) ?: reserve(PLUGSCHED_QUEUE, num_possible_cpus()) ?:
	       reserve(PLUGSCHED_ENTITY, num_possible_cpus());
}

/* Deaths come first, so that whatever gets a side also loses it. */
static struct plugsched_hook task_hooks[] = {
	{ "arch_release_task_struct", on_free_task },
	{ "arch_dup_task_struct", on_copy_task },
	{ "sched_post_fork", on_forked },
	{ }
};

static struct plugsched_hook group_hooks[] = {
#ifdef CONFIG_FAIR_GROUP_SCHED
	{ "free_rt_sched_group", on_freed_group },
	{ "free_fair_sched_group", on_free_group },
	{ "online_fair_sched_group", on_new_group },
#endif
	{ }
};

static bool has_parts(enum plugsched_owner kind)
{
	for_each_part(part, kind)
		return true;

	return false;
}

static int attach_tasks(void)
{
	struct task_struct *g, *p;
	int err = 0;

	guard(rcu)();

	for_each_process_thread(g, p)
		err = err ?: attach(PLUGSCHED_TASK, p, NULL, GFP_ATOMIC);

	return err;
}

/* On failure too, plugsched_fields_detach() has to follow. */
int plugsched_fields_attach(void)
{
	bool has_groups = has_parts(PLUGSCHED_GROUP) || has_parts(PLUGSCHED_QUEUE) ||
			  has_parts(PLUGSCHED_ENTITY);
	int cpu, kind, err;

	starved = false;
	if (!plugsched_nr_parts)
		return 0;

	err = plugsched_sides_init();
	if (!err && has_parts(PLUGSCHED_TASK))
		err = plugsched_hooks_install(task_hooks);
	if (!err && has_groups)
		err = plugsched_hooks_install(group_hooks);

	for_each_possible_cpu(cpu) {
		err = err ?: attach(PLUGSCHED_RQ, cpu_rq(cpu), NULL, GFP_KERNEL) ?:
			     attach(PLUGSCHED_TASK, cpu_rq(cpu)->idle, NULL, GFP_KERNEL);
	}
	err = err ?: attach_tasks() ?: attach_groups();

	for (kind = 0; kind < PLUGSCHED_NR_OWNERS; kind++)
		err = err ?: reserve(kind, 0);

	return err;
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

	plugsched_hooks_remove(task_hooks);
	plugsched_hooks_remove(group_hooks);

	/* For a lookup in an interrupt, or in a callback that the teardown has cancelled. */
	synchronize_rcu();
	plugsched_sides_exit();
}
