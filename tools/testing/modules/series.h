/* SPDX-License-Identifier: GPL-2.0 */
/* What the test schedulers need to know about the series of Linux that they are built for. */
#ifndef _SERIES_H
#define _SERIES_H

#include <linux/sched/clock.h>
#include <linux/sched/cputime.h>
#include <linux/version.h>

#define SINCE(major, minor)	(KERNEL_VERSION(major, minor, 0) <= LINUX_VERSION_CODE)

#if !SINCE(6, 6)
#define END_OF_SYSCTLS	{ }
#else
#define END_OF_SYSCTLS
#endif

#if !SINCE(6, 14)
#define NR_ENTITIES	nr_running
#else
#define NR_ENTITIES	nr_queued
#endif

#endif /* _SERIES_H */
