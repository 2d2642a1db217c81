// SPDX-License-Identifier: GPL-2.0
/*
 * What stealing does at boot. This file follows steal_ctl.c in fair.c, so that
 * the others can also be started on a kernel that is already running.
 */

static int __init setup_sched_steal_node_limit(char *str)
{
	if (kstrtouint(str, 0, &sysctl_sched_steal_node_limit))
		pr_warn("sched: sched_steal_node_limit=%s is not a number of nodes, keeping %u\n",
			str, sysctl_sched_steal_node_limit);

	return 1;
}
__setup("sched_steal_node_limit=", setup_sched_steal_node_limit);

#ifdef CONFIG_SYSCTL
static int __init steal_sysctl_init(void)
{
	register_sysctl_init("kernel", steal_sysctls);

	return 0;
}
late_initcall(steal_sysctl_init);
#endif
