// SPDX-License-Identifier: GPL-2.0
/*
 * SysRq-X returns to the built-in scheduler. Without the shift key it is no command
 * on x86, so a slip does no harm. Only the guard's undoing thread takes the key.
 */
#include <linux/sysrq.h>

#include "runtime.h"

#define KEY	'X'

void plugsched_abort(void)
{
	plugsched_verdict_fail(PLUGSCHED_ABORTED);
}

static void on_key(compat_sysrq_key key)
{
	plugsched_abort();
}

/* In the class of sched_ext's key, which Debian allows. */
static const struct sysrq_key_op op = {
	.handler	= on_key,
	.help_msg	= "built-in-scheduler(X)",
	.action_msg	= "Return to the built-in scheduler",
	.enable_mask	= SYSRQ_ENABLE_RTNICE,
};

static bool is_ours;

/* Returns false while another module has the key. This waits for a grace period. */
bool plugsched_sysrq_take(void)
{
	is_ours = is_ours || !register_sysrq_key(KEY, &op);

	return is_ours || !IS_ENABLED(CONFIG_MAGIC_SYSRQ);
}

void plugsched_sysrq_release(void)
{
	if (is_ours)
		unregister_sysrq_key(KEY, &op);
	is_ours = false;
}
