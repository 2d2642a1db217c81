/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SCHEDAUDIT_H
#define SCHEDAUDIT_H

#include <stdbool.h>
#include <stdio.h>

#include "sample.h"

#define JSON_FORMAT	1

#define MAX_PATTERNS	4096
#define MAX_REMOVED	1024		/* cgroups that keep their own accounts after rmdir */
#define MAX_STRAYS	100		/* that the report names */
#define REMOVED		(1ULL << 62)	/* the account of all that are not known */

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof((array)[0]))

enum status {
	STATUS_CLEAN,
	STATUS_VIOLATION,
	STATUS_ERROR,
	STATUS_INCONCLUSIVE,
};

/* Why two tenants are on a core at once, from the least to the most serious. */
enum overlap {
	OVERLAP_NONE,
	OVERLAP_CHANGE,
	OVERLAP_HANDOVER,
	OVERLAP_VIOLATION,
	NR_OVERLAPS,
};

struct stretches {
	__u64	count;
	__u64	total;
	__u64	longest;
	__u64	current;
	__u64	turn;		/* the last of its core's turns that was part of one */
};

/* One tenant on one core. Times are in nanoseconds. */
struct account {
	struct account_key	key;
	__u64			ran;
	__u64			forced_idle;
	__u64			beside_kernel;
	__u64			beside_kernel_final;	/* the part that has left the BPF map */
	struct stretches	overlaps[NR_OVERLAPS];
};

struct core {
	struct siblings	siblings;	/* count is 0 if this CPU is not a core's first */
	struct sample	state;
	__u64		turn;		/* counts the states */
	__u64		lost;
	struct sample	first_violation;
};

/* An argument of --tenant or --expect. */
struct pattern {
	char	*path;		/* from the hierarchy's root */
	bool	expect;
	bool	literal;
	__u64	matches;	/* cgroups so far */
};

struct known {
	__u64		id;
	__u64		named_tenant;	/* the nearest named cgroup at or above it, or HOST */
	char		*path;
	struct watch	watch;
	bool		removed;
	bool		muted;		/* BPF has reported it as untagged, and waits */
	__u64		untagged;	/* how often */
	__u64		scan;		/* the last that has seen it */
};

/* An expected cgroup, when it first ran without being a tenant. */
struct stray {
	char	*path;
	__u64	time;
	__u32	pid;
};

struct audit {
	enum tenancy	tenancy;
	bool		watch_kernel;
	bool		grown;		/* a sibling came online, and was noticed late */
	bool		renamed;	/* a cgroup, which the globs may have missed */
	bool		command_failed;
	__u64		start;
	__u64		now;
	unsigned int	nr_cpus;
	struct core	*cores;		/* by their first CPU */
	size_t		nr_accounts;
	struct account	*accounts;	/* sorted by core, then by tenant */
	FILE		*timeline;
	size_t		nr_patterns;
	struct pattern	patterns[MAX_PATTERNS];
	__u64		lost_cgroup_events;
	__u64		untagged;	/* how often an expected cgroup was seen to be no tenant */
	size_t		nr_strays;	/* how many cgroups that was; it may exceed MAX_STRAYS */
	struct stray	strays[MAX_STRAYS];
};

/* audit.c */
struct account *audit_account(struct audit *audit, struct account_key key);
void audit_add(struct account *sum, const struct account *account);
void audit_retire(struct audit *audit, __u64 tenant);
void audit_sample(struct audit *audit, const struct sample *sample);
void audit_untagged(struct audit *audit, const struct cgroup_event *event);
void audit_advance(struct audit *audit, __u64 now);
__u64 audit_lost(const struct audit *audit);
enum status audit_verdict(const struct audit *audit, const char **reason);

/* cgroups.c */
void cgroups_scan(struct audit *audit);
void cgroups_created(struct audit *audit, __u64 id, __u64 parent, const char *name);
void cgroups_removed(struct audit *audit, __u64 id);
void cgroups_each(void (*visit)(struct known *known, void *data), void *data);
struct known *cgroups_find(__u64 id);
bool cgroups_is_live(__u64 id);
__u64 cgroups_tenant(const struct audit *audit, __u64 id);
const char *cgroups_path(__u64 id);

/* hierarchy.c */
struct hierarchy {
	char	*mount_point;
	bool	unified;
};

extern struct hierarchy hierarchy;

void hierarchy_open(const char *wanted);
char *hierarchy_path(const char *path);

/* kconfig.c */
struct btf;
int kconfig_report(const struct btf *btf, FILE *kallsyms);

/* policy.c */
void policy_add(struct audit *audit, const char *text, bool expect);
struct watch policy_kinds(const struct audit *audit);
struct watch policy_match(struct audit *audit, const char *path);
const struct pattern *policy_unmatched(const struct audit *audit);

/* probe.c */
void probe_start(struct audit *audit, size_t buffer);
void probe_watch(struct audit *audit, __u64 id, struct watch watch);
void probe_drain(struct audit *audit);
void probe_refresh(struct audit *audit);
void probe_stop(struct audit *audit);

/* prometheus.c */
bool prometheus_write(const struct audit *audit, const char *path);

/* report.c */
const char *report_verdict(enum status status);
void report_table(const struct audit *audit);
void report_json(const struct audit *audit);

/* text.c */
void print_text(FILE *file, const char *text, bool json);

/* timeline.c */
void timeline_open(struct audit *audit, const char *path);
void timeline_add(struct audit *audit, const struct core *core, enum overlap overlap, __u64 end);
void timeline_close(struct audit *audit);

#endif /* SCHEDAUDIT_H */
