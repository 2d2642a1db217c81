/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SCHEDAUDIT_H
#define SCHEDAUDIT_H

#include <stdbool.h>
#include <stdio.h>

#include "sample.h"

#define JSON_FORMAT	1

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
	struct stretches	overlaps[NR_OVERLAPS];
};

struct core {
	struct siblings	siblings;	/* count is 0 if this CPU is not a core's first */
	struct sample	state;
	__u64		turn;		/* counts the states */
	__u64		lost;
	struct sample	first_violation;
};

struct audit {
	enum tenancy	tenancy;
	bool		watch_kernel;
	bool		grown;		/* a sibling came online, and was noticed late */
	bool		command_failed;
	__u64		start;
	__u64		now;
	unsigned int	nr_cpus;
	struct core	*cores;		/* by their first CPU */
	size_t		nr_accounts;
	struct account	*accounts;	/* sorted by core, then by tenant */
	FILE		*timeline;
};

/* audit.c */
struct account *audit_account(struct audit *audit, struct account_key key);
void audit_sample(struct audit *audit, const struct sample *sample);
void audit_advance(struct audit *audit, __u64 now);
enum status audit_verdict(const struct audit *audit, const char **reason);

/* cgroups.c */
void cgroups_open(void);
__u64 cgroups_id(const char *path);
const char *cgroups_path(__u64 id);

/* kconfig.c */
struct btf;
int kconfig_report(const struct btf *btf, FILE *kallsyms);

/* probe.c */
void probe_start(struct audit *audit, const __u64 *named, size_t nr_named, size_t buffer);
void probe_drain(struct audit *audit);
void probe_refresh(struct audit *audit);
void probe_stop(struct audit *audit);

/* report.c */
void report_table(const struct audit *audit);
void report_json(const struct audit *audit);

/* text.c */
void print_text(FILE *file, const char *text, bool json);

/* timeline.c */
void timeline_open(struct audit *audit, const char *path);
void timeline_add(struct audit *audit, const struct core *core, enum overlap overlap, __u64 end);
void timeline_close(struct audit *audit);

#endif /* SCHEDAUDIT_H */
