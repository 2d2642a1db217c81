// SPDX-License-Identifier: GPL-2.0
/* A task that reads /proc/halt stays runnable until it is killed, but runs next to no code. */
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/sched/signal.h>

static int halt_show(struct seq_file *file, void *data)
{
	while (!signal_pending(current)) {
		local_irq_disable();
		safe_halt();
		cond_resched();
	}

	return -EINTR;
}

static int __init halt_init(void)
{
	return proc_create_single("halt", 0400, NULL, halt_show) ? 0 : -ENOMEM;
}
module_init(halt_init);

MODULE_DESCRIPTION("Load that an emulator need not count");
MODULE_LICENSE("GPL");
