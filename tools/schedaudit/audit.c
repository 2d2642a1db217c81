// SPDX-License-Identifier: GPL-2.0
/* Judge the samples, and sum them up for each core and tenant. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "schedaudit.h"

static bool key_less(struct account_key a, struct account_key b)
{
	return a.core != b.core ? a.core < b.core : a.tenant < b.tenant;
}

/* Where the account with @key is, or belongs. */
static size_t place_of(const struct audit *audit, struct account_key key)
{
	size_t low = 0, high = audit->nr_accounts;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (key_less(audit->accounts[middle].key, key))
			low = middle + 1;
		else
			high = middle;
	}

	return low;
}

static bool is_at(const struct audit *audit, size_t place, struct account_key key)
{
	return place < audit->nr_accounts && !key_less(key, audit->accounts[place].key);
}

/* The result is valid until the next call. */
struct account *audit_account(struct audit *audit, struct account_key key)
{
	struct account *account;
	size_t place;

	if (key.tenant != HOST && !cgroups_find(key.tenant))
		key.tenant = REMOVED;

	place = place_of(audit, key);
	if (is_at(audit, place, key))
		return &audit->accounts[place];

	audit->accounts = reallocarray(audit->accounts, audit->nr_accounts + 1, sizeof(*account));
	if (!audit->accounts)
		err(STATUS_ERROR, "cannot keep another tenant");

	account = &audit->accounts[place];
	memmove(account + 1, account, (audit->nr_accounts++ - place) * sizeof(*account));
	*account = (struct account){ .key = key };

	return account;
}

void audit_add(struct account *sum, const struct account *account)
{
	sum->ran += account->ran;
	sum->forced_idle += account->forced_idle;
	sum->beside_kernel += account->beside_kernel;
	sum->beside_kernel_final += account->beside_kernel_final;

	for (int i = 0; i < NR_OVERLAPS; i++) {
		sum->overlaps[i].count += account->overlaps[i].count;
		sum->overlaps[i].total += account->overlaps[i].total;
		if (account->overlaps[i].longest > sum->overlaps[i].longest)
			sum->overlaps[i].longest = account->overlaps[i].longest;
	}
}

/* @tenant is no longer known. Move its accounts into those of REMOVED. */
void audit_retire(struct audit *audit, __u64 tenant)
{
	for (unsigned int cpu = 0; cpu < audit->nr_cpus; cpu++) {
		struct account_key key = { tenant, cpu };
		size_t place = place_of(audit, key);
		struct account account;

		if (!is_at(audit, place, key))
			continue;

		account = audit->accounts[place];
		memmove(&audit->accounts[place], &audit->accounts[place + 1],
			(--audit->nr_accounts - place) * sizeof(account));
		audit_add(audit_account(audit, key), &account);
	}
}

static enum overlap judge_pair(const struct thread *a, const struct thread *b)
{
	if (!(a->flags & b->flags & THREAD_BUSY) || a->tenant == b->tenant)
		return OVERLAP_NONE;
	if ((a->flags | b->flags) & THREAD_CHANGING)
		return OVERLAP_CHANGE;
	if ((a->flags | b->flags) & THREAD_RESCHED)
		return OVERLAP_HANDOVER;

	return OVERLAP_VIOLATION;
}

/* What the threads of one tenant amount to in one state of a core. */
struct part {
	unsigned int	running;
	bool		first;
	enum overlap	overlap;
};

static struct part part_of(const struct sample *state, const struct thread *thread)
{
	struct part part = { .first = true };

	for (const struct thread *a = state->threads; a < state->threads + MAX_THREADS; a++) {
		if (!(a->flags & THREAD_BUSY) || a->tenant != thread->tenant)
			continue;

		part.running++;
		part.first &= a >= thread;
		for (int i = 0; i < MAX_THREADS; i++) {
			if (judge_pair(a, &state->threads[i]) > part.overlap)
				part.overlap = judge_pair(a, &state->threads[i]);
		}
	}

	return part;
}

static void extend(struct stretches *stretches, __u64 turn, __u64 time)
{
	if (!stretches->count || stretches->turn + 1 < turn) {
		stretches->count++;
		stretches->current = 0;
	}

	stretches->turn = turn;
	stretches->total += time;
	stretches->current += time;
	if (stretches->current > stretches->longest)
		stretches->longest = stretches->current;
}

/* The core has been in its state until @end. Even no time at all counts as a stretch. */
static void settle(struct audit *audit, struct core *core, __u64 end)
{
	struct sample *state = &core->state;
	__u64 time = end > state->time ? end - state->time : 0;
	unsigned int busy = 0, waiting = 0;
	enum overlap worst = OVERLAP_NONE;

	for (int i = 0; i < MAX_THREADS; i++) {
		busy += !!(state->threads[i].flags & THREAD_BUSY);
		waiting += !!(state->threads[i].flags & THREAD_WAITING);
	}

	for (int i = 0; i < MAX_THREADS; i++) {
		const struct thread *thread = &state->threads[i];
		struct part part = part_of(state, thread);
		struct account *account;

		if (!(thread->flags & THREAD_BUSY) || !part.first)
			continue;

		account = audit_account(audit, (struct account_key){ thread->tenant, state->core });
		account->ran += time * part.running;
		account->forced_idle += time * waiting * part.running / busy;
		extend(&account->overlaps[part.overlap], core->turn, time);
		if (part.overlap > worst)
			worst = part.overlap;
	}

	if (worst == OVERLAP_VIOLATION && !core->first_violation.time)
		core->first_violation = *state;
	if (audit->timeline && time)
		timeline_add(audit, core, worst, end);
	state->time += time;
}

void audit_sample(struct audit *audit, const struct sample *sample)
{
	struct core *core = &audit->cores[sample->core];
	__u64 settled;

	/* Nobody knows when the last state ended if its successor was lost. */
	settle(audit, core, sample->after_loss ? 0 : sample->time);
	core->turn += 1 + sample->after_loss;

	settled = core->state.time;
	core->state = *sample;
	if (sample->time < settled)
		core->state.time = settled;

	for (int i = 0; i < MAX_THREADS; i++)
		core->state.threads[i].tenant = cgroups_tenant(audit, sample->threads[i].tenant);
}

void audit_untagged(struct audit *audit, const struct cgroup_event *event)
{
	struct known *known = cgroups_find(event->id);

	/* BPF tells of each new cgroup until it hears that nothing is expected of it. */
	if (!known || !known->watch.expected)
		return;

	known->muted = true;
	audit->untagged++;
	if (known->untagged++ || audit->nr_strays++ >= MAX_STRAYS)
		return;

	audit->strays[audit->nr_strays - 1] = (struct stray){
		strdup(known->path) ?: "", event->time, event->pid,
	};
}

/* All samples up to @now have been seen. */
void audit_advance(struct audit *audit, __u64 now)
{
	audit->now = now;

	for (unsigned int cpu = 0; cpu < audit->nr_cpus; cpu++)
		settle(audit, &audit->cores[cpu], now);
}

__u64 audit_lost(const struct audit *audit)
{
	__u64 lost = audit->lost_cgroup_events;

	for (unsigned int cpu = 0; cpu < audit->nr_cpus; cpu++)
		lost += audit->cores[cpu].lost;

	return lost;
}

enum status audit_verdict(const struct audit *audit, const char **reason)
{
	bool violated = false, any_tenant = false;

	for (unsigned int cpu = 0; cpu < audit->nr_cpus; cpu++)
		violated |= !!audit->cores[cpu].first_violation.time;
	for (size_t i = 0; i < audit->nr_accounts; i++)
		any_tenant |= audit->accounts[i].key.tenant != HOST;

	if (violated) {
		*reason = "tenants shared a core";
		return STATUS_VIOLATION;
	}
	if (audit->untagged) {
		*reason = "a cgroup that should be a tenant ran without being one";
		return STATUS_VIOLATION;
	}
	if (audit_lost(audit)) {
		*reason = "events were lost; raise --buffer, and nest cgroups at most 64 deep";
		return STATUS_INCONCLUSIVE;
	}
	if (audit->grown) {
		*reason = "a sibling came online and went unwatched for a moment; run it again";
		return STATUS_INCONCLUSIVE;
	}
	if (audit->renamed) {
		*reason = "a cgroup was renamed, and the globs go by its old name; run it again";
		return STATUS_INCONCLUSIVE;
	}
	if (audit->command_failed) {
		*reason = "the command failed or was interrupted";
		return STATUS_INCONCLUSIVE;
	}
	if (policy_unmatched(audit)) {
		*reason = "a glob matched no cgroup; check its spelling";
		return STATUS_INCONCLUSIVE;
	}
	if (!any_tenant) {
		*reason = "no tenant ran on an SMT core; tag a cgroup, or name one with --tenant";
		return STATUS_INCONCLUSIVE;
	}

	*reason = "no two tenants shared a core";
	return STATUS_CLEAN;
}
