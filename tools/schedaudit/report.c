// SPDX-License-Identifier: GPL-2.0
/* The results, for people and for programs. */
#include "schedaudit.h"

static const char * const verdicts[] = {
	[STATUS_CLEAN]		= "clean",
	[STATUS_VIOLATION]	= "violation",
	[STATUS_INCONCLUSIVE]	= "inconclusive",
};

static const char * const tenancies[] = {
	[TENANCY_TAGGED]	= "tagged",
	[TENANCY_NAMED]		= "named",
	[TENANCY_TOP_LEVEL]	= "top-level",
};

const char *report_verdict(enum status status)
{
	return verdicts[status];
}

static size_t strays_kept(const struct audit *audit)
{
	return audit->nr_strays < MAX_STRAYS ? audit->nr_strays : MAX_STRAYS;
}

static double ms(__u64 time)
{
	return time / 1e6;
}

static void table_row(const struct audit *audit, const struct account *account)
{
	const struct stretches *shared = &account->overlaps[OVERLAP_VIOLATION];

	printf("%4llu %10.1f %10.3f %9.3f %10.3f %10.3f %11.1f ", account->key.core,
	       ms(account->ran), ms(shared->total), ms(shared->longest),
	       ms(account->overlaps[OVERLAP_HANDOVER].total),
	       ms(account->overlaps[OVERLAP_CHANGE].total), ms(account->forced_idle));
	if (audit->watch_kernel)
		printf("%10.1f ", ms(account->beside_kernel));
	printf("%6llu  ", audit->cores[account->key.core].lost);
	print_text(stdout, cgroups_path(account->key.tenant), false);
	putchar('\n');
}

static void table_violation(const struct core *core)
{
	const struct sample *state = &core->first_violation;

	printf("First violation on core %u, at %.6f s:", state->core, state->time / 1e9);
	for (unsigned int i = 0; i < core->siblings.count; i++) {
		if (!(state->threads[i].flags & THREAD_BUSY))
			continue;

		printf(" PID %u of ", state->threads[i].pid);
		print_text(stdout, cgroups_path(state->threads[i].tenant), false);
		printf(" on CPU %u.", core->siblings.cpus[i]);
	}
	putchar('\n');
}

static void table_policy(const struct audit *audit)
{
	for (size_t i = 0; i < strays_kept(audit); i++) {
		printf("No tenant at %.6f s: PID %u of ", audit->strays[i].time / 1e9,
		       audit->strays[i].pid);
		print_text(stdout, audit->strays[i].path, false);
		puts(".");
	}
	if (audit->nr_strays > MAX_STRAYS)
		printf("%zu more cgroups were no tenants.\n", audit->nr_strays - MAX_STRAYS);

	for (size_t i = 0; i < audit->nr_patterns; i++) {
		if (!audit->patterns[i].matches) {
			printf("No cgroup has matched ");
			print_text(stdout, audit->patterns[i].path, false);
			puts(".");
		}
	}
}

void report_table(const struct audit *audit)
{
	const char *reason, *verdict = verdicts[audit_verdict(audit, &reason)];

	printf("%.1f s, with the %s cgroups as tenants. Times are in ms.\n\n",
	       (audit->now - audit->start) / 1e9, tenancies[audit->tenancy]);
	printf("CORE        RAN     SHARED   LONGEST  HAND-OVER   CHANGING FORCED-IDLE ");
	printf("%s  LOST  TENANT\n", audit->watch_kernel ? " BY-KERNEL " : "");
	for (size_t i = 0; i < audit->nr_accounts; i++)
		table_row(audit, &audit->accounts[i]);

	putchar('\n');
	for (unsigned int cpu = 0; cpu < audit->nr_cpus; cpu++) {
		if (audit->cores[cpu].first_violation.time)
			table_violation(&audit->cores[cpu]);
	}
	table_policy(audit);
	printf("%s: %s\n", verdict, reason);
}

static void json_stretches(const char *name, const struct stretches *stretches)
{
	printf(", \"%s\": {\"count\": %llu, \"total_ns\": %llu, \"longest_ns\": %llu}",
	       name, stretches->count, stretches->total, stretches->longest);
}

static void json_account(const struct audit *audit, const struct account *account)
{
	printf("\n    {\"tenant\": ");
	print_text(stdout, cgroups_path(account->key.tenant), true);
	printf(", \"ran_ns\": %llu, \"forced_idle_ns\": %llu", account->ran, account->forced_idle);
	json_stretches("shared", &account->overlaps[OVERLAP_VIOLATION]);
	json_stretches("handover", &account->overlaps[OVERLAP_HANDOVER]);
	json_stretches("changing", &account->overlaps[OVERLAP_CHANGE]);
	if (audit->watch_kernel)
		printf(", \"beside_kernel_ns\": %llu", account->beside_kernel);
	putchar('}');
}

static void json_core(const struct audit *audit, unsigned int number)
{
	const struct core *core = &audit->cores[number];
	const char *comma = "";

	printf("\n  {\"core\": %u, \"cpus\": [", number);
	for (unsigned int i = 0; i < core->siblings.count; i++)
		printf("%s%u", i ? ", " : "", core->siblings.cpus[i]);
	printf("], \"lost_events\": %llu, \"tenants\": [", core->lost);

	for (size_t i = 0; i < audit->nr_accounts; i++) {
		if (audit->accounts[i].key.core == number) {
			fputs(comma, stdout);
			json_account(audit, &audit->accounts[i]);
			comma = ",";
		}
	}
	printf("]}");
}

static void json_policy(const struct audit *audit)
{
	printf(" \"globs\": [");
	for (size_t i = 0; i < audit->nr_patterns; i++) {
		const struct pattern *pattern = &audit->patterns[i];

		printf("%s{\"option\": \"%s\", \"matches\": %llu, \"glob\": ", i ? ", " : "",
		       pattern->expect ? "expect" : "tenant", pattern->matches);
		print_text(stdout, pattern->path, true);
		putchar('}');
	}

	printf("],\n \"lost_cgroup_events\": %llu, \"untagged_count\": %zu, \"untagged\": [",
	       audit->lost_cgroup_events, audit->nr_strays);
	for (size_t i = 0; i < strays_kept(audit); i++) {
		printf("%s\n  {\"pid\": %u, \"cgroup\": ", i ? "," : "", audit->strays[i].pid);
		print_text(stdout, audit->strays[i].path, true);
		putchar('}');
	}
	printf("],\n");
}

void report_json(const struct audit *audit)
{
	const char *reason, *verdict = verdicts[audit_verdict(audit, &reason)], *comma = "";

	printf("{\"format\": %d, \"verdict\": \"%s\", \"reason\": \"%s\",\n", JSON_FORMAT, verdict,
	       reason);
	json_policy(audit);
	printf(" \"tenancy\": \"%s\", \"duration_ns\": %llu, \"cores\": [",
	       tenancies[audit->tenancy], audit->now - audit->start);

	for (unsigned int cpu = 0; cpu < audit->nr_cpus; cpu++) {
		if (audit->cores[cpu].siblings.count > 1) {
			fputs(comma, stdout);
			json_core(audit, cpu);
			comma = ",";
		}
	}
	printf("]}\n");
}
