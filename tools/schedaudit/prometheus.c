// SPDX-License-Identifier: GPL-2.0
/*
 * The results in Prometheus' text format, for node_exporter's textfile collector.
 *
 * One series that occurs twice would void the file. A cgroup's ID is therefore a
 * label beside its path, whose escaped form another cgroup could have as its name.
 */
#include <err.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "schedaudit.h"

static const struct {
	const char	*name;
	const char	*help;
	size_t		offset;
} times[] = {
	{ "ran", "CPU time on SMT cores.", offsetof(struct account, ran) },
	{ "shared", "Overlap with another tenant, which is a violation.",
	  offsetof(struct account, overlaps[OVERLAP_VIOLATION].total) },
	{ "handover", "Overlap while a core passed between tenants.",
	  offsetof(struct account, overlaps[OVERLAP_HANDOVER].total) },
	{ "changing", "Overlap while a task changed its tenant.",
	  offsetof(struct account, overlaps[OVERLAP_CHANGE].total) },
	{ "forced_idle", "How long a sibling idled beside the tenant, with a task to run.",
	  offsetof(struct account, forced_idle) },
	/* The last needs --kernel. */
	{ "beside_kernel", "How long the tenant ran while a sibling was in the kernel.",
	  offsetof(struct account, beside_kernel) },
};

static void family(FILE *file, const char *name, const char *type, const char *help)
{
	fprintf(file, "# HELP schedaudit_%s %s\n", name, help);
	fprintf(file, "# TYPE schedaudit_%s %s\n", name, type);
}

static void single(FILE *file, const char *name, const char *type, const char *help, __u64 value)
{
	family(file, name, type, help);
	fprintf(file, "schedaudit_%s %llu\n", name, value);
}

static void begin_series(FILE *file, const char *name, const char *label, __u64 id)
{
	fprintf(file, "schedaudit_%s{id=\"%llu\",%s=", name, id == REMOVED ? 1 : id, label);
	print_text(file, cgroups_path(id), true);
	fputs("} ", file);
}

static int by_tenant(const void *a, const void *b)
{
	__u64 x = ((const struct account *)a)->key.tenant;
	__u64 y = ((const struct account *)b)->key.tenant;

	return (x > y) - (x < y);
}

/* One account for each tenant that exists, over all cores, and one for all that have gone. */
static size_t merge(struct account *accounts, size_t count)
{
	size_t merged = 0;

	for (size_t i = 0; i < count; i++) {
		if (accounts[i].key.tenant != HOST && !cgroups_is_live(accounts[i].key.tenant))
			accounts[i].key.tenant = REMOVED;
	}
	qsort(accounts, count, sizeof(*accounts), by_tenant);

	for (size_t i = 0; i < count; i++) {
		if (merged && !by_tenant(&accounts[merged - 1], &accounts[i]))
			audit_add(&accounts[merged - 1], &accounts[i]);
		else
			accounts[merged++] = accounts[i];
	}

	return merged;
}

static void write_tenants(FILE *file, const struct audit *audit)
{
	struct account *accounts = calloc(audit->nr_accounts + 1, sizeof(*accounts));
	__u64 shared = 0;
	size_t count;
	char name[64];

	if (!accounts)
		err(STATUS_ERROR, "cannot sum up the tenants");

	for (count = 0; count < audit->nr_accounts; count++) {
		accounts[count] = audit->accounts[count];
		shared += accounts[count].overlaps[OVERLAP_VIOLATION].count;
	}
	count = merge(accounts, count);

	single(file, "shared_total", "counter", "How often a tenant shared a core with another.",
	       shared);

	for (size_t kind = 0; kind < ARRAY_SIZE(times) - !audit->watch_kernel; kind++) {
		snprintf(name, sizeof(name), "tenant_%s_seconds_total", times[kind].name);
		family(file, name, "counter", times[kind].help);

		for (size_t i = 0; i < count; i++) {
			__u64 time = *(__u64 *)((char *)&accounts[i] + times[kind].offset);

			begin_series(file, name, "tenant", accounts[i].key.tenant);
			fprintf(file, "%llu.%09llu\n", time / 1000000000, time % 1000000000);
		}
	}

	free(accounts);
}

static void write_stray(struct known *known, void *file)
{
	if (known->untagged) {
		begin_series(file, "cgroup_untagged_total", "cgroup", known->id);
		fprintf(file, "%llu\n", known->untagged);
	}
}

static void write_policy(FILE *file, const struct audit *audit)
{
	size_t unmatched = 0;

	for (size_t i = 0; i < audit->nr_patterns; i++)
		unmatched += !audit->patterns[i].matches;

	single(file, "unmatched_globs", "gauge", "Globs that have matched no cgroup.", unmatched);
	single(file, "untagged_total", "counter",
	       "How often an expected cgroup was seen to run without being a tenant.",
	       audit->untagged);
	family(file, "cgroup_untagged_total", "counter", "That count for each cgroup that exists.");
	cgroups_each(write_stray, file);
}

static void write_metrics(FILE *file, const struct audit *audit)
{
	static const enum status verdicts[] = {
		STATUS_CLEAN, STATUS_VIOLATION, STATUS_INCONCLUSIVE,
	};
	const char *reason;
	enum status verdict = audit_verdict(audit, &reason);

	family(file, "verdict", "gauge", "1 for the verdict on all since the start.");
	for (size_t i = 0; i < ARRAY_SIZE(verdicts); i++)
		fprintf(file, "schedaudit_verdict{verdict=\"%s\"} %d\n",
			report_verdict(verdicts[i]), verdicts[i] == verdict);

	single(file, "last_update_timestamp_seconds", "gauge", "When this was written.",
	       time(NULL));
	single(file, "lost_events_total", "counter", "Events that were not judged.",
	       audit_lost(audit));
	write_policy(file, audit);
	write_tenants(file, audit);
}

/* Replace @path in one step. Returns false, with a message, if it is left as it was. */
bool prometheus_write(const struct audit *audit, const char *path)
{
	bool written = false;
	char *partial;
	FILE *file;

	/* The collector reads only *.prom. */
	if (asprintf(&partial, "%s.part", path) < 0)
		err(STATUS_ERROR, "%s", path);

	/* The directory may be another user's, so follow no link that lies there. */
	unlink(partial);
	file = fopen(partial, "wxe");
	if (file) {
		write_metrics(file, audit);
		written = !(ferror(file) | fclose(file)) && !rename(partial, path);
	}

	if (!written) {
		warn("cannot write the metrics to %s", path);
		unlink(partial);
	}
	free(partial);

	return written;
}
