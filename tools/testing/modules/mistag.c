// SPDX-License-Identifier: GPL-2.0
/* A fault for schedaudit to find: give a sleeping task the tag of another. */
#include <linux/module.h>
#include <linux/pid.h>
#include <linux/sched.h>

static int pid, like;
module_param(pid, int, 0);
module_param(like, int, 0);

static int mistag_init(void)
{
	struct task_struct *victim, *model;

	guard(rcu)();

	victim = pid_task(find_vpid(pid), PIDTYPE_PID);
	model = pid_task(find_vpid(like), PIDTYPE_PID);
	if (!victim || !model || task_is_running(victim))
		return -ESRCH;

	victim->core_tag = model->core_tag;

	return 0;
}
module_init(mistag_init);

MODULE_DESCRIPTION("Gives a task the wrong tag");
MODULE_LICENSE("GPL");
