// SPDX-License-Identifier: GPL-2.0

int sched_core_share(void)
{
	return -19;
}
