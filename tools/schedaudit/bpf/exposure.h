/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How long tenants run user or guest code beside the kernel.
 *
 * There are too many kernel entries to send them to user space. Instead, each
 * CPU has a clock that runs while a tenant's code does, in one word that can be
 * read without a lock. A CPU that is in the kernel sums how far its siblings'
 * clocks advance.
 */
#ifndef EXPOSURE_H
#define EXPOSURE_H

enum step { CALL, RETURN, IRQ_ENTRY, IRQ_EXIT, PAUSE, RESUME, SWITCH };

struct cpu {
	__u64	clock;		/* bit 0 is set while it runs; see clock_read() */
	__u64	tenant;
	__u64	last_tenant;	/* that made the clock run */
	__u64	seen[MAX_THREADS];
	__u32	irq_depth;
	bool	stepping, idle, in_call, paused, in_kernel;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct cpu);
} cpus SEC(".maps");

/* Whether a task that is off its CPU is in a system call. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 65536);
	__type(key, __u32);
	__type(value, bool);
} calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__type(key, struct account_key);
	__type(value, __u64);
} exposure SEC(".maps");

static __u64 clock_read(__u64 clock, __u64 now)
{
	return ((__s64)clock >> 1) + (clock & 1 ? now : 0);
}

static __u64 clock_make(__u64 reading, __u64 now, bool runs)
{
	return (reading - (runs ? now : 0)) << 1 | runs;
}

static void expose(__u32 core, __u64 tenant, __u64 time)
{
	struct account_key key = { .tenant = tenant, .core = core };
	__u64 *sum, zero = 0;

	bpf_map_update_elem(&exposure, &key, &zero, BPF_NOEXIST);
	sum = bpf_map_lookup_elem(&exposure, &key);
	if (sum) {
		__sync_fetch_and_add(sum, time);
		return;
	}

	sum = bpf_map_lookup_elem(&lost, &core);
	if (sum)
		__sync_fetch_and_add(sum, 1);
}

static void watch_siblings(struct cpu *self, struct siblings *siblings, __u64 now)
{
	for (int i = 0; i < MAX_THREADS && i < siblings->count; i++) {
		struct cpu *other = bpf_map_lookup_elem(&cpus, &siblings->cpus[i]);
		__u64 reading;

		if (!other || other == self)
			continue;

		reading = clock_read(*(volatile __u64 *)&other->clock, now);
		if (self->in_kernel && (__s64)(reading - self->seen[i]) > 0)
			expose(siblings->cpus[0], other->last_tenant, reading - self->seen[i]);
		self->seen[i] = reading;
	}
}

static void switch_task(struct cpu *self, struct task_struct *next)
{
	__u32 pid = bpf_get_current_pid_tgid();
	bool *in_call;

	bpf_map_update_elem(&calls, &pid, &self->in_call, BPF_ANY);

	pid = BPF_CORE_READ(next, pid);
	in_call = bpf_map_lookup_elem(&calls, &pid);
	self->in_call = (in_call && *in_call) ||
			BPF_CORE_READ(next, flags) & (PF_KTHREAD | PF_USER_WORKER);
	self->idle = !pid;
	self->irq_depth = 0;
	self->tenant = tenant_of((unsigned long)BPF_CORE_READ(next, cgroups)) & ~TENANT_CHANGING;
}

static __always_inline int step(enum step step, struct task_struct *next)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct siblings *siblings = bpf_map_lookup_elem(&topology, &cpu);
	struct cpu *self = bpf_map_lookup_elem(&cpus, &cpu);
	bool untrusted;
	__u64 now;

	/* An interrupt that hits this function is left out whole. */
	if (!siblings || !self || self->stepping)
		return 0;

	self->stepping = true;
	barrier();
	now = bpf_ktime_get_ns();
	watch_siblings(self, siblings, now);

	if (step == CALL || step == RETURN)
		self->in_call = step == CALL;
	else if (step == PAUSE || step == RESUME)
		self->paused = step == PAUSE;
	else if (step == IRQ_ENTRY)
		self->irq_depth++;
	else if (step == IRQ_EXIT)
		self->irq_depth -= !!self->irq_depth;
	else
		switch_task(self, next);

	self->in_kernel = self->irq_depth || (self->in_call && !self->idle && !self->paused);
	untrusted = self->tenant != HOST && self->tenant != TENANT_UNKNOWN &&
		    !self->irq_depth && !self->in_call && !self->paused;
	if (untrusted)
		self->last_tenant = self->tenant;
	self->clock = clock_make(clock_read(self->clock, now), now, untrusted);

	barrier();
	self->stepping = false;

	return 0;
}

/* User space attaches each of these to several tracepoints. */
SEC("?raw_tp")
int step_call(void *context)
{
	return step(CALL, NULL);
}

SEC("?raw_tp")
int step_return(void *context)
{
	return step(RETURN, NULL);
}

SEC("?raw_tp")
int step_irq_entry(void *context)
{
	return step(IRQ_ENTRY, NULL);
}

SEC("?raw_tp")
int step_irq_exit(void *context)
{
	return step(IRQ_EXIT, NULL);
}

SEC("?raw_tp")
int step_pause(void *context)
{
	return step(PAUSE, NULL);
}

SEC("?raw_tp")
int step_resume(void *context)
{
	return step(RESUME, NULL);
}

SEC("?raw_tp")
int step_switch(struct bpf_raw_tracepoint_args *context)
{
	return step(SWITCH, (void *)context->args[2]);
}

#endif /* EXPOSURE_H */
