// SPDX-License-Identifier: GPL-2.0
/* Have a callback run on entry to functions of vmlinux, whichever scheduler they lead to. */
#include "runtime.h"

/* In order, up to an empty entry. On failure too, plugsched_hooks_remove() has to follow. */
int plugsched_hooks_install(struct plugsched_hook *hook)
{
	int err = 0;

	for (; !err && hook->function; hook++) {
		hook->ops.func = hook->callback;
		hook->ops.flags = FTRACE_OPS_FL_PERMANENT;
		err = ftrace_set_filter(&hook->ops, hook->function, strlen(hook->function), 1) ?:
		      register_ftrace_function(&hook->ops);
	}

	return err;
}

/* In reverse order. This waits for the callbacks that are running. */
void plugsched_hooks_remove(struct plugsched_hook *hook)
{
	if (!hook->function)
		return;

	plugsched_hooks_remove(hook + 1);
	if (hook->ops.flags & FTRACE_OPS_FL_ENABLED)
		unregister_ftrace_function(&hook->ops);

	/* This leaves stale pointers, which the next switch would use. */
	ftrace_free_filter(&hook->ops);
	memset(&hook->ops, 0, sizeof(hook->ops));
}
