// SPDX-License-Identifier: GPL-2.0
#include <toy.h>

struct task init_task = { .prio = 1 };
static int nr_threads;

int kernel_clone(struct task *p)
{
	if (++nr_threads > MAX_THREADS)
		return -11;

	*p = init_task;
	return sched_fork(p);
}

void wait_for_child(struct task *p)
{
	while (p->prio)
		schedule();
}
