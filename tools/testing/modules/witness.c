// SPDX-License-Identifier: GPL-2.0
/*
 * The new source file of a test scheduler. It uses all that a scheduler may
 * add, and shows through /proc/witness which of its edits have run.
 */
#include <linux/delay.h>
#include <linux/mmu_context.h>
#include <linux/proc_fs.h>

#include "series.h"
#include "sched.h"
#include "witness.h"

DEFINE_STATIC_KEY_FALSE(witness_counting);
DEFINE_PER_CPU(unsigned long[WITNESS_SITES], witness_hits);

static int hold;
static struct ctl_table_header *header;
static struct proc_dir_entry *file;

static struct ctl_table sysctls[] = {
	{
		.procname	= "sched_test",
		.data		= &hold,
		.maxlen		= sizeof(hold),
		.mode		= 0644,
		.proc_handler	= proc_dointvec,
	},
	END_OF_SYSCTLS
};

/* Keep the caller inside the module for as long as the sysctl is set. */
noinline void witness_wait(void)
{
	while (READ_ONCE(hold))
		msleep(20);
}

void witness_tick(struct task_struct *p)
{
	unsigned long *task = plugsched_task_state(p);
	unsigned long *group = plugsched_group_state(task_group(p));

	if (task)
		++*task;
	if (group)
		++*group;
}

static long ticks(unsigned long *state)
{
	return state ? *state : -1;
}

static int show(struct seq_file *m, void *unused)
{
	struct task_struct *p;
	int site, cpu;

	for (site = 0; site < WITNESS_SITES; site++) {
		unsigned long hits = 0;

		for_each_possible_cpu(cpu)
			hits += per_cpu(witness_hits, cpu)[site];
		seq_printf(m, "site %d %lu\n", site, hits);
	}

	guard(rcu)();

	for_each_process(p)
		seq_printf(m, "task %d %ld %ld\n", p->pid, ticks(plugsched_task_state(p)),
			   ticks(plugsched_group_state(task_group(p))));

	/* Past any ENDBR, ftrace site and JMP, this is the old body. */
	seq_printf(m, "old %d %4phN\n", 0, (u8 *)fair_sched_class.enqueue_task + 16);

	return 0;
}

/* A timer and RCU callbacks that would crash the kernel if they outlived the module. */
static struct timer_list timer;

static void free_head(struct rcu_head *head)
{
	kfree(head);
}

static void on_timer(struct timer_list *unused)
{
	struct rcu_head *head = kmalloc(sizeof(*head), GFP_ATOMIC);

	if (head)
		call_rcu(head, free_head);
	mod_timer(&timer, jiffies + 2);
}

int plugsched_setup(void)
{
	return plugsched_attach_to_tasks(sizeof(long)) ?: plugsched_attach_to_groups(sizeof(long));
}

void plugsched_started(void)
{
	static_branch_enable(&witness_counting);
	header = register_sysctl("kernel", sysctls);
	file = proc_create_single("witness", 0444, NULL, show);
	timer_setup(&timer, on_timer, 0);
	mod_timer(&timer, jiffies);
}

void plugsched_teardown(void)
{
	if (file)
		timer_shutdown_sync(&timer);
	proc_remove(file);
	unregister_sysctl_table(header);
	file = NULL;
	header = NULL;
	static_branch_disable(&witness_counting);
}
