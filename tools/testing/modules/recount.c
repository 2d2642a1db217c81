// SPDX-License-Identifier: GPL-2.0
/*
 * Reading the parameter "wrong" counts the tasks in every run queue, and lists
 * each counter that disagrees. "skew" is added to one count, as a control.
 */
#include <linux/mmu_context.h>
#include <linux/module.h>
#include <../kernel/sched/sched.h>

static unsigned int skew;
module_param(skew, uint, 0644);

struct counts {
	unsigned int	queued, runnable, rt, dl, all;
};

static struct counts recount(struct rq *rq)
{
	struct counts n = { .rt = skew };
	struct task_struct *p;
	struct rb_node *node;
	unsigned int prio;

	list_for_each_entry(p, &rq->cfs_tasks, se.group_node) {
		if (!task_cfs_rq(p)->throttle_count) {
			n.queued++;
			n.runnable += !p->se.sched_delayed;
		}
	}

	for_each_set_bit(prio, rq->rt.active.bitmap, MAX_RT_PRIO)
		n.rt += list_count_nodes(&rq->rt.active.queue[prio]);

	for (node = rb_first_cached(&rq->dl.root); node; node = rb_next(node))
		n.dl++;

	return n;
}

static int compare(char *buffer, int len, int cpu, const char *name, int kept, int counted)
{
	if (kept == counted)
		return len;

	return len + scnprintf(buffer + len, PAGE_SIZE - len, "CPU %d: %s is %d, not %d\n",
			       cpu, name, kept, counted);
}

static int show_wrong(char *buffer, const struct kernel_param *parameter)
{
	int cpu, len = 0;

	for_each_possible_cpu(cpu) {
		struct rq *rq = cpu_rq(cpu);
		struct counts n;

		guard(rq_lock_irqsave)(rq);

		n = recount(rq);
		n.all = n.queued + n.dl + (rq->rt.rt_queued ? n.rt : 0) +
			(rq->stop && task_on_rq_queued(rq->stop));

		len = compare(buffer, len, cpu, "h_nr_queued", rq->cfs.h_nr_queued, n.queued);
		len = compare(buffer, len, cpu, "h_nr_runnable", rq->cfs.h_nr_runnable, n.runnable);
		len = compare(buffer, len, cpu, "rt_nr_running", rq->rt.rt_nr_running, n.rt);
		len = compare(buffer, len, cpu, "dl_nr_running", rq->dl.dl_nr_running, n.dl);
		len = compare(buffer, len, cpu, "nr_running", rq->nr_running, n.all);
	}

	return len;
}

static const struct kernel_param_ops wrong_ops = { .get = show_wrong };
module_param_cb(wrong, &wrong_ops, NULL, 0444);

MODULE_DESCRIPTION("Check the run queues' counters");
MODULE_LICENSE("GPL");
MODULE_INFO(livepatch, "Y");
