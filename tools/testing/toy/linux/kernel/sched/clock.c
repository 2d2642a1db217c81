// SPDX-License-Identifier: GPL-2.0

static noinline unsigned long read_counter(void)
{
	return jiffies * 1000;
}

unsigned long sched_clock(void)
{
	return read_counter() + 1;
}
