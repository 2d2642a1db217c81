// SPDX-License-Identifier: GPL-2.0
/*
 * Tell user space what each core runs, whenever that changes.
 *
 * Both tracepoints fire under the rq lock. With core scheduling that lock
 * covers the whole core, so each sample is exact, and they arrive in order.
 */
#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "sample.h"
#include "kernel_types.h"
#include "tenant.h"

#define RECHECK_NS	1000000

char LICENSE[] SEC("license") = "GPL";

extern const struct rq runqueues __ksym;

struct core {
	struct sample	last;
	__u64		checked;
};

/* User space sizes these three by the number of CPUs. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct siblings);
} topology SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct core);
} cores SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, __u64);
} lost SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} samples SEC(".maps");

#include "cgroups.h"
#include "exposure.h"

static void read_thread(struct thread *thread, __u32 cpu)
{
	const struct rq *rq = bpf_per_cpu_ptr(&runqueues, cpu);
	struct task_struct *task;
	struct css_set *set;
	bool resched;
	__u64 tenant;

	if (!rq)
		return;

	task = BPF_CORE_READ(rq, curr);
	resched = BPF_CORE_READ(task, thread_info.flags) & (1 << TIF_NEED_RESCHED);
	thread->pid = BPF_CORE_READ(task, pid);
	if (!thread->pid) {
		thread->flags = rq->nr_running && !resched ? THREAD_WAITING : 0;
		return;
	}

	set = BPF_CORE_READ(task, cgroups);
	tenant = tenant_of((unsigned long)set);
	thread->tenant = tenant & ~TENANT_CHANGING;
	thread->flags = THREAD_BUSY | (resched ? THREAD_RESCHED : 0);

	/* A CPU leaves its core just before its last kernel thread stops. */
	if (tenant & TENANT_CHANGING || task_is_changing(task, set) ||
	    (!rq->online && BPF_CORE_READ(task, flags) & PF_KTHREAD))
		thread->flags |= THREAD_CHANGING;
}

/* Drop what cannot matter, so that it causes no event. Returns whether @now is news. */
static bool is_news(struct sample *now, const struct sample *last)
{
	__u64 any = 0, all = ~0ULL, differs = 0;
	__u32 flags = 0, keep;

	for (int i = 0; i < MAX_THREADS; i++) {
		flags |= now->threads[i].flags;
		any |= now->threads[i].tenant;
		if (now->threads[i].flags & THREAD_BUSY)
			all &= now->threads[i].tenant;
	}

	if (!any && !(flags & THREAD_WAITING))
		keep = 0;
	else
		keep = any == all ? THREAD_BUSY | THREAD_WAITING : ~0;

	for (int i = 0; i < MAX_THREADS; i++) {
		now->threads[i].flags &= keep;
		differs |= now->threads[i].flags ^ last->threads[i].flags;
		differs |= now->threads[i].tenant ^ last->threads[i].tenant;
	}

	return differs || last->after_loss;
}

/* An excuse for an overlap can end without a switch, so such a state is watched closely. */
static bool is_excused(const struct sample *sample)
{
	__u32 flags = 0;

	for (int i = 0; i < MAX_THREADS; i++)
		flags |= sample->threads[i].flags;

	return flags & (THREAD_RESCHED | THREAD_CHANGING);
}

static void count_loss(struct core *core, __u32 number)
{
	__u64 *count = bpf_map_lookup_elem(&lost, &number);

	core->last.after_loss = true;
	if (count)
		__sync_fetch_and_add(count, 1);
}

static int sample_core(__u32 cpu, __u64 unless_within)
{
	struct siblings *siblings = bpf_map_lookup_elem(&topology, &cpu);
	struct sample now = { .time = bpf_ktime_get_ns() };
	bool unknown = false;
	struct core *core;

	if (!siblings || siblings->count < 2)
		return 0;

	now.core = siblings->cpus[0];
	core = bpf_map_lookup_elem(&cores, &now.core);
	if (!core || (now.time - core->checked < unless_within && !is_excused(&core->last)))
		return 0;

	core->checked = now.time;
	for (int i = 0; i < MAX_THREADS && i < siblings->count; i++) {
		read_thread(&now.threads[i], siblings->cpus[i]);
		unknown |= now.threads[i].tenant == TENANT_UNKNOWN;
	}

	if (!unknown && !is_news(&now, &core->last))
		return 0;

	/* Waking the reader from here would cause the next event. It polls. */
	now.after_loss = core->last.after_loss;
	if (unknown || bpf_ringbuf_output(&samples, &now, sizeof(now), BPF_RB_NO_WAKEUP)) {
		count_loss(core, now.core);
		return 0;
	}

	now.after_loss = false;
	core->last = now;

	return 0;
}

/* rq->curr is the next task already. */
SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
	if (watch_new.expected)
		check_expected((void *)context->args[2], 0);

	return sample_core(bpf_get_smp_processor_id(), 0);
}

/* This fires at each tick at least, and finds what changes without a switch. */
SEC("raw_tp/sched_stat_runtime")
int on_runtime(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (void *)context->args[0];

	if (watch_new.expected)
		check_expected(task, RECHECK_NS);

	return sample_core(BPF_CORE_READ(task, thread_info.cpu), RECHECK_NS);
}
