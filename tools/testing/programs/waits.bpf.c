// SPDX-License-Identifier: GPL-2.0
/* Follow the tasks named "load" through the scheduler's tracepoints. */
#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "waits.h"

char LICENSE[] SEC("license") = "GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_info {
	__u32 cpu;
};

struct task_struct {
	struct thread_info thread_info;
	int pid;
	char comm[16];
};

struct cfs_rq {
	unsigned int h_nr_runnable;
	unsigned int h_nr_running;	/* where no dequeue is delayed */
};

struct rq {
	struct cfs_rq cfs;
};

#pragma clang attribute pop

extern const struct rq runqueues __ksym;

struct worker {
	__u64	woken;
	__u32	cpu;
	bool	runnable;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, int);
	__type(value, struct worker);
} workers SEC(".maps");

struct waits waits SEC(".data.waits");

/* For each CPU: its runnable workers, and whether it is running some other task. */
int demand[MAX_CPUS];
int other[MAX_CPUS];

static struct worker *worker_of(struct task_struct *task)
{
	int pid = task->pid;

	if (*(__u32 *)task->comm == *(__u32 *)"load")
		bpf_map_update_elem(&workers, &pid, &(struct worker){ }, BPF_NOEXIST);

	return bpf_map_lookup_elem(&workers, &pid);
}

static void place(struct worker *worker, __u32 cpu, bool runnable)
{
	if (worker->runnable)
		__sync_fetch_and_add(&demand[worker->cpu % MAX_CPUS], -1);
	if (runnable)
		__sync_fetch_and_add(&demand[cpu % MAX_CPUS], 1);

	worker->cpu = cpu;
	worker->runnable = runnable;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
	struct worker *worker = worker_of(task);

	if (worker && !worker->runnable) {
		place(worker, task->thread_info.cpu, true);
		worker->woken = bpf_ktime_get_ns();
	}

	return 0;
}

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_migrate, struct task_struct *task, int cpu)
{
	struct worker *worker = worker_of(task);

	if (worker)
		place(worker, cpu, worker->runnable);

	return 0;
}

/*
 * The events lag: a task that is on its way to a CPU, or whose predecessor has
 * already been dequeued, still seems to wait. The run queue tells those apart.
 */
static long look_at(__u64 cpu, int *found)
{
	const struct rq *rq = bpf_per_cpu_ptr(&runqueues, cpu);

	if (!rq || cpu >= MAX_CPUS)
		return 1;

	if (demand[cpu] + other[cpu] > 1) {
		unsigned int fair = bpf_core_field_exists(rq->cfs.h_nr_runnable) ?
				    rq->cfs.h_nr_runnable : rq->cfs.h_nr_running;

		found[0] = true;
		found[1] = fair + other[cpu] > 1;
	}

	return found[1] & 1;
}

static void count_idle_entry(void)
{
	int found[2] = { };

	bpf_loop(MAX_CPUS, look_at, found, 0);
	__sync_fetch_and_add(&waits.idle_entries, 1);
	__sync_fetch_and_add(&waits.missed, found[0]);
	__sync_fetch_and_add(&waits.confirmed, found[1]);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned int state)
{
	struct worker *out = worker_of(prev), *in = worker_of(next);
	__u32 cpu = bpf_get_smp_processor_id() % MAX_CPUS;

	if (out)
		place(out, cpu, preempt || !state);
	other[cpu] = !in && next->pid;

	if (!next->pid)
		count_idle_entry();

	if (in) {
		__u64 bin = (bpf_ktime_get_ns() - in->woken) / BIN_NS;

		barrier_var(bin);
		if (in->woken)
			__sync_fetch_and_add(&waits.delays[bin < BINS ? bin : BINS - 1], 1);
		in->woken = 0;
		place(in, cpu, true);
	}

	return 0;
}
