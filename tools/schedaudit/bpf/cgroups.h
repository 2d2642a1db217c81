/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tell user space of cgroups that come and go, and of those that run without
 * being the tenants that they are expected to be.
 *
 * Globs are matched in user space, which hears of a new cgroup only after that
 * may have run. So a new one counts as matched here until user space says
 * otherwise. That only causes more events, which user space sorts out.
 */
#ifndef CGROUPS_H
#define CGROUPS_H

const volatile struct watch watch_new;

__u64 lost_cgroup_events;
bool renamed;

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} last_check SEC(".maps");

/* Returns 0 if it is sent. Global for the verifier's sake. */
__noinline int tell(enum cgroup_news news, unsigned long address, __u32 pid)
{
	struct cgroup_event *event = bpf_ringbuf_reserve(&samples, sizeof(*event), 0);
	struct cgroup *cgroup = (void *)address;
	long length;

	if (!event)
		goto lost;

	event->time = bpf_ktime_get_ns();
	event->id = BPF_CORE_READ(cgroup, kn, id);
	event->parent = BPF_CORE_READ(cgroup, self.parent, cgroup, kn, id);
	event->news = news;
	event->pid = pid;
	length = bpf_probe_read_kernel_str(event->name, sizeof(event->name),
					   BPF_CORE_READ(cgroup, kn, name));
	if (news != CGROUP_CREATED || (length > 0 && length <= MAX_NAME)) {
		bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
		return 0;
	}

	bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
lost:
	__sync_fetch_and_add(&lost_cgroup_events, 1);

	return 1;
}

static bool is_in_hierarchy(struct cgroup *cgroup)
{
	if (!BPF_CORE_READ(cgroup, root, hierarchy_id))
		return unified;

	return !unified && BPF_CORE_READ(cgroup, root, subsys_mask) &
			   (1 << bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id));
}

/* No task can be in it yet. */
SEC("raw_tp/cgroup_mkdir")
int on_mkdir(struct bpf_raw_tracepoint_args *context)
{
	struct watch watch = { watch_new.named, watch_new.expected };
	struct cgroup *cgroup = (void *)context->args[0];
	__u64 id = BPF_CORE_READ(cgroup, kn, id);

	if (!is_in_hierarchy(cgroup))
		return 0;

	if ((watch.named || watch.expected) && bpf_map_update_elem(&watched, &id, &watch, BPF_ANY))
		__sync_fetch_and_add(&lost_cgroup_events, 1);
	if (tell(CGROUP_CREATED, (unsigned long)cgroup, 0))
		bpf_map_delete_elem(&watched, &id);

	return 0;
}

SEC("raw_tp/cgroup_rmdir")
int on_rmdir(struct bpf_raw_tracepoint_args *context)
{
	struct cgroup *cgroup = (void *)context->args[0];
	__u64 id = BPF_CORE_READ(cgroup, kn, id);

	if (is_in_hierarchy(cgroup)) {
		bpf_map_delete_elem(&watched, &id);
		tell(CGROUP_REMOVED, (unsigned long)cgroup, 0);
	}

	return 0;
}

/* Only v1 can do this. The globs would have to be matched anew, for all below it too. */
SEC("raw_tp/cgroup_rename")
int on_rename(struct bpf_raw_tracepoint_args *context)
{
	if ((watch_new.named || watch_new.expected) && is_in_hierarchy((void *)context->args[0]))
		renamed = true;

	return 0;
}

/* A task runs at or below the cgroup at @address. Global for the verifier's sake. */
__noinline int check_cgroup(unsigned long address, __u32 pid)
{
	struct cgroup *cgroup = (void *)address;
	__u64 id = BPF_CORE_READ(cgroup, kn, id);
	struct watch *watch = bpf_map_lookup_elem(&watched, &id);

	if (!watch || !watch->expected || tags_of(address) & TAG_SELF ||
	    tags_of((unsigned long)parent_of(cgroup)) & TAG_CHILDREN)
		return 0;

	if (!tell(CGROUP_UNTAGGED, address, pid))
		watch->expected = false;

	return 0;
}

/* @task is running, on any kind of core. Do nothing if this CPU has looked that recently. */
static void check_expected(struct task_struct *task, __u64 unless_within)
{
	__u32 zero = 0, pid = BPF_CORE_READ(task, pid);
	__u64 *last = bpf_map_lookup_elem(&last_check, &zero);
	__u64 now = bpf_ktime_get_ns();
	struct cgroup *cgroup;

	if (!last || now - *last < unless_within)
		return;

	*last = now;
	cgroup = cgroup_of(BPF_CORE_READ(task, cgroups));
	for (int depth = 0; cgroup && depth <= MAX_DEPTH; depth++) {
		check_cgroup((unsigned long)cgroup, pid);
		cgroup = parent_of(cgroup);
	}

	if (cgroup)
		__sync_fetch_and_add(&lost_cgroup_events, 1);
}

#endif /* CGROUPS_H */
