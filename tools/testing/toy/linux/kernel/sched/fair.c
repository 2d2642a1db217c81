// SPDX-License-Identifier: GPL-2.0
#include "sched.h"

static int quota;

static struct {
	int	idle_cpus;
	int	next_balance;
} nohz;

void set_quota(int percent)
{
	quota = percent;
}

/* GCC clones this, without the unused argument. */
static noinline long scale(long value, struct rq *unused)
{
	return value * sysctl_slice / jiffies;
}

static void enqueue_task_fair(struct rq *rq, struct task *p, int flags)
{
	if (flags & ENQUEUE_RESTORE)
		p->weight = scale(p->weight, rq);
	if (p->prio)
		printk_once("first with a priority");
	if (!p->weight)
		printk_once("first without weight");
#ifdef CONFIG_SCHEDSTATS
	rq->nr_enqueued++;
#endif
	rq->nr_running++;
}

static void task_tick_fair(struct rq *rq)
{
	static int ticks;

	if (++ticks > quota || ticks > MAX_SLICE)
		rq->state = QUEUE_BUSY;
	if (rq->state == QUEUE_BUSY)
		nohz.next_balance += nohz.idle_cpus++;
	printk_limited("tick", 10);
}

const struct sched_class fair_sched_class = {
	.enqueue_task	= enqueue_task_fair,
	.task_tick	= task_tick_fair,
};

void init_rt_rq(struct rq *rq)
{
	rq->removed.first = 5;
}

int nobody_calls_this(int n)
{
	return n * 3 + jiffies;
}
