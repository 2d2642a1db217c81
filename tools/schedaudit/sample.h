/* SPDX-License-Identifier: GPL-2.0 */
/* What the BPF programs and user space exchange. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include <linux/types.h>

#define MAX_THREADS	4	/* in a core */
#define MAX_DEPTH	64	/* of a cgroup */
#define MAX_NAME	256	/* of a cgroup, with the NUL */
#define MAX_WATCHED	65536	/* cgroups that --tenant and --expect match at one time */
#define HOST		0	/* the tenant of tasks that have none */

/* What makes a cgroup a tenant. */
enum tenancy {
	TENANCY_TAGGED,
	TENANCY_NAMED,
	TENANCY_TOP_LEVEL,
};

#define THREAD_BUSY	1	/* not running the idle task */
#define THREAD_WAITING	2	/* idle, with runnable tasks */
#define THREAD_RESCHED	4
#define THREAD_CHANGING	8	/* its tenant is being changed */

struct thread {
	__u64	tenant;		/* a cgroup ID, or HOST */
	__u32	flags;
	__u32	pid;
};

/* A core as it is from @time on. */
struct sample {
	__u64		time;
	__u32		core;
	__u32		after_loss;
	struct thread	threads[MAX_THREADS];
};

enum cgroup_news {
	CGROUP_CREATED,
	CGROUP_REMOVED,
	CGROUP_UNTAGGED,	/* it has run, and is not the tenant that it should be */
};

/* These share the samples' buffer, which keeps all in order. Their size tells them apart. */
struct cgroup_event {
	__u64	time;
	__u64	id;
	__u64	parent;
	__u32	news;
	__u32	pid;
	char	name[MAX_NAME + 1];
};

/* What the command line says of a cgroup. A new one has both until user space has looked. */
struct watch {
	__u8	named;
	__u8	expected;	/* cleared with each CGROUP_UNTAGGED, and set again each second */
};

/* The masks in a cgroup's flags, on a kernel that keeps tags there. */
struct tag_flags {
	__u64	tagged;
	__u64	children;
	__u64	changing;
};

/* A CPU's core, which goes by the number of its first CPU. */
struct siblings {
	__u32	count;
	__u32	cpus[MAX_THREADS];
};

struct account_key {
	__u64	tenant;
	__u64	core;
};

#endif /* SAMPLE_H */
