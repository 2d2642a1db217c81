// SPDX-License-Identifier: GPL-2.0
/*
 * What the pause is compared with. Reading a parameter takes one measurement.
 *
 * empty_ns	a stop_machine() that does nothing, from call to return
 * serial_ns	one CPU checking every thread's stack under stop_machine(), as
 *		classic kpatch did; only the check is timed, which favours it
 */
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/stacktrace.h>
#include <linux/stop_machine.h>

static int do_nothing(void *unused)
{
	return 0;
}

static int get_empty(char *buffer, const struct kernel_param *param)
{
	u64 start = ktime_get_mono_fast_ns();

	stop_machine(do_nothing, NULL, NULL);

	return sysfs_emit(buffer, "%llu\n", ktime_get_mono_fast_ns() - start);
}

/* As if a single function were being patched. */
static bool check_frame(void *cookie, unsigned long address)
{
	return address != (unsigned long)do_nothing;
}

static int check_all(void *elapsed)
{
	u64 start = ktime_get_mono_fast_ns();
	struct task_struct *g, *p;

	guard(rcu)();

	for_each_process_thread(g, p) {
		if (!p->on_cpu && !p->exit_state)
			arch_stack_walk_reliable(check_frame, NULL, p);
	}
	*(u64 *)elapsed = ktime_get_mono_fast_ns() - start;

	return 0;
}

static int get_serial(char *buffer, const struct kernel_param *param)
{
	u64 elapsed;

	stop_machine(check_all, &elapsed, NULL);

	return sysfs_emit(buffer, "%llu\n", elapsed);
}

module_param_call(empty_ns, NULL, get_empty, NULL, 0400);
module_param_call(serial_ns, NULL, get_serial, NULL, 0400);

MODULE_DESCRIPTION("Baselines for the pause of a scheduler swap");
MODULE_LICENSE("GPL");
MODULE_INFO(livepatch, "Y");
