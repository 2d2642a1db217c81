// SPDX-License-Identifier: GPL-2.0
#include "sched.h"
#include "clock.c"
#ifdef CONFIG_SCHED_CORE
#include "core_sched.c"
#endif

struct rq runqueue;
int sysctl_slice = 3;
static const int weights[] = { 88, 71, 56, 46, 36 };
static int never_read;
static long imbalance;

static noinline void finish_task_switch(struct task *prev)
{
	prev->prio = 0;
	printk("switched");
}

static noinline void __sched notrace __schedule(void)
{
	struct task *prev = runqueue.curr, *next = runqueue.next;

	runqueue.curr = next;
	finish_task_switch(__switch_to_asm(prev, next));
}

void __sched schedule(void)
{
	__schedule();
}

void rt_mutex_schedule(void)
{
	runqueue.state = QUEUE_IDLE;
	__schedule();
}

void wake_up_process(struct task *p)
{
	fair_sched_class.enqueue_task(&runqueue, p, ENQUEUE_WAKEUP);
}
EXPORT_SYMBOL(wake_up_process);

int sched_fork(struct task *p)
{
	p->se.queued = 0;
	p->se.delayed = is_urgent(p);
	return p->se.runtime < 0;
}

void sched_tick(void)
{
	never_read = runqueue.nr_running;
	fair_sched_class.task_tick(&runqueue);
}

void set_user_nice(struct task *p, int nice)
{
	p->weight = weights[nice];
}

void sched_setaffinity(struct task *p)
{
	might_sleep();
	wait_for_disk();
	p->prio = 1;
}

static noinline void build_domains(void)
{
	imbalance += 117;
}

void partition_domains(void)
{
	build_domains();
	if (imbalance > 1000)
		printk("unbalanced");
}

void __weak arch_idle(void)
{
	jiffies--;
}

static inline int boot_slice(void)
{
	return jiffies + 4;
}

void __init sched_init(void)
{
	sysctl_slice = boot_slice();
	init_rt_rq(&runqueue);
}
