// SPDX-License-Identifier: GPL-2.0
/* Count context switches at their start, and as the tracepoint at the end of __schedule() says. */
#include <linux/module.h>
#include <trace/events/sched.h>

static atomic_t starts, ends, stays;
module_param_named(starts, starts.counter, int, 0444);
module_param_named(ends, ends.counter, int, 0444);
module_param_named(stays, stays.counter, int, 0444);

static void on_switch(void *data, bool preempt, struct task_struct *prev, struct task_struct *next,
		      unsigned int prev_state)
{
	atomic_inc(&starts);
}

static void on_exit(void *data, bool is_switch)
{
	atomic_inc(is_switch ? &ends : &stays);
}

static int __init exits_init(void)
{
	return register_trace_sched_switch(on_switch, NULL) ?:
	       register_trace_sched_exit_tp(on_exit, NULL);
}
module_init(exits_init);

MODULE_DESCRIPTION("Count the starts and the ends of context switches");
MODULE_LICENSE("GPL");
MODULE_INFO(livepatch, "Y");
