// SPDX-License-Identifier: GPL-2.0
/* Load the BPF programs, tell them the topology, and fetch what they have seen. */
#include <assert.h>
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "schedaudit.h"
#include "schedaudit.skel.h"

#ifndef __x86_64__
#error "bpf/kernel_types.h has the thread flags of x86-64 only"
#endif

/* Exits come first, so that no entry is seen without its exit. */
static const struct {
	const char *program;
	const char *tracepoints[8];	/* the first has to exist, unless it is empty */
} steps[] = {
	{ "step_switch", { "sched_switch" } },
	{ "step_return", { "sys_exit", "kvm_entry" } },
	{ "step_call", { "sys_enter", "kvm_exit" } },
	{ "step_resume", { "", "sched_core_resume" } },
	{ "step_pause", { "", "sched_core_pause" } },
	{ "step_irq_exit", { "softirq_exit", "irq_handler_exit", "local_timer_exit",
			     "reschedule_exit", "call_function_exit", "call_function_single_exit",
			     "irq_work_exit" } },
	{ "step_irq_entry", { "softirq_entry", "irq_handler_entry", "local_timer_entry",
			      "reschedule_entry", "call_function_entry",
			      "call_function_single_entry", "irq_work_entry" } },
};

static struct schedaudit_bpf *bpf;
static struct ring_buffer *ring;

static __u64 monotonic(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static struct btf *kernel_btf(void)
{
	struct btf *btf = btf__load_vmlinux_btf();

	if (!btf)
		errx(STATUS_ERROR, "this kernel has no BTF. It needs CONFIG_DEBUG_INFO_BTF, %s",
		     "which takes CONFIG_BPF_SYSCALL.");

	return btf;
}

/* The mask for a bit in an enum without a name, which libbpf cannot look up; or 0. */
static __u64 flag_named(const struct btf *btf, const char *name)
{
	for (__u32 id = 1; id < btf__type_cnt(btf); id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);

		for (int i = 0; btf_is_enum(type) && i < btf_vlen(type); i++) {
			if (!strcmp(btf__name_by_offset(btf, btf_enum(type)[i].name_off), name))
				return 1ULL << btf_enum(type)[i].val;
		}
	}

	return 0;
}

/* Returns whether this kernel has cpu.tag. */
static bool find_tags(struct tag_flags *flags)
{
	struct btf *btf = kernel_btf();
	bool found;

	found = btf__find_by_name_kind(btf, "cpu_tag_effective_read_u64", BTF_KIND_FUNC) > 0;
	flags->tagged = flag_named(btf, "CGRP_CORE_TAG");
	flags->children = flag_named(btf, "CGRP_CORE_TAG_CHILDREN");
	flags->changing = flag_named(btf, "CGRP_CORE_TAG_CHANGING");
	btf__free(btf);

	return found;
}

/* The online CPUs of @cpu's core, from a list such as "0-1" or "3,67". None if it is offline. */
static struct siblings read_siblings(unsigned int cpu)
{
	struct siblings siblings = { };
	unsigned int first, last;
	char path[96];
	FILE *file;

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/topology/core_cpus_list", cpu);
	file = fopen(path, "re");
	if (!file)
		return siblings;

	while (fscanf(file, "%u", &first) == 1) {
		if (fgetc(file) != '-' || fscanf(file, "%u,", &last) != 1)
			last = first;
		for (; first <= last; first++) {
			if (siblings.count == MAX_THREADS)
				errx(STATUS_ERROR, "a core may have at most %d CPUs", MAX_THREADS);
			siblings.cpus[siblings.count++] = first;
		}
	}
	fclose(file);

	return siblings;
}

/* A core only ever grows here: an offline CPU looks like an idle one. */
static void read_topology(struct audit *audit)
{
	for (unsigned int cpu = 0; cpu < audit->nr_cpus; cpu++) {
		struct siblings now = read_siblings(cpu), known;
		int map = bpf_map__fd(bpf->maps.topology);

		if (bpf_map_lookup_elem(map, &cpu, &known) || now.count <= known.count)
			continue;

		bpf_map_update_elem(map, &cpu, &now, BPF_ANY);
		audit->cores[now.cpus[0]].siblings = now;
		audit->grown |= audit->start && now.count > 1;
	}
}

static struct bpf_program *step_program(size_t step)
{
	return bpf_object__find_program_by_name(bpf->obj, steps[step].program);
}

static void attach_steps(void)
{
	for (size_t step = 0; step < ARRAY_SIZE(steps); step++) {
		const char * const *names = steps[step].tracepoints;
		int program = bpf_program__fd(step_program(step));

		for (int i = !*names[0]; names[i]; i++) {
			int link = bpf_raw_tracepoint_open(names[i], program);

			if (link < 0 && (!i || errno != ENOENT))
				err(STATUS_ERROR, "cannot attach to the tracepoint %s", names[i]);
		}
	}
}

static void fail_to_load(int error)
{
	if (kconfig_report(kernel_btf(), fopen("/proc/kallsyms", "re")))
		exit(STATUS_ERROR);

	errx(STATUS_ERROR, "cannot load the BPF programs: %s. %s", strerror(error),
	     "They need root, and kernel.kptr_restrict below 2.");
}

static void load_programs(struct audit *audit, size_t buffer)
{
	struct bpf_map *by_cpu[] = {
		bpf->maps.topology, bpf->maps.cores, bpf->maps.lost, bpf->maps.cpus,
	};

	bpf->rodata->tenancy = audit->tenancy;
	bpf->rodata->unified = hierarchy.unified;
	bpf->rodata->watch_new = policy_kinds(audit);
	bpf_map__set_max_entries(bpf->maps.watched, audit->nr_patterns ? MAX_WATCHED : 1);
	bpf_map__set_max_entries(bpf->maps.samples, buffer);
	for (size_t i = 0; i < ARRAY_SIZE(by_cpu); i++)
		bpf_map__set_max_entries(by_cpu[i], audit->nr_cpus);
	for (size_t step = 0; step < ARRAY_SIZE(steps); step++)
		bpf_program__set_autoload(step_program(step), audit->watch_kernel);

	if (schedaudit_bpf__load(bpf))
		fail_to_load(errno);
}

static int take_event(void *audit, void *data, size_t size)
{
	const struct cgroup_event *event = data;

	static_assert(sizeof(struct sample) != sizeof(*event), "the size tells the kind");

	if (size == sizeof(struct sample))
		audit_sample(audit, data);
	else if (event->news == CGROUP_CREATED)
		cgroups_created(audit, event->id, event->parent, event->name);
	else if (event->news == CGROUP_REMOVED)
		cgroups_removed(audit, event->id);
	else
		audit_untagged(audit, event);

	return 0;
}

void probe_watch(struct audit *audit, __u64 id, struct watch watch)
{
	int map = bpf_map__fd(bpf->maps.watched);

	if (!audit->nr_patterns)
		return;

	if (!watch.named && !watch.expected)
		bpf_map_delete_elem(map, &id);
	else if (bpf_map_update_elem(map, &id, &watch, BPF_ANY))
		errx(STATUS_ERROR, "the globs match more than %d cgroups. Narrow them.",
		     MAX_WATCHED);
}

/* Listen before looking, so that no cgroup is missed, and know them all before judging. */
static void attach_all(struct audit *audit)
{
	bpf->links.on_rmdir = bpf_program__attach(bpf->progs.on_rmdir);
	bpf->links.on_mkdir = bpf_program__attach(bpf->progs.on_mkdir);
	bpf->links.on_rename = bpf_program__attach(bpf->progs.on_rename);
	if (!bpf->links.on_rmdir || !bpf->links.on_mkdir || !bpf->links.on_rename)
		err(STATUS_ERROR, "cannot attach to the tracepoints of cgroups");

	cgroups_scan(audit);
	if (audit->watch_kernel)
		attach_steps();

	audit->start = monotonic();
	bpf->links.on_switch = bpf_program__attach(bpf->progs.on_switch);
	bpf->links.on_runtime = bpf_program__attach(bpf->progs.on_runtime);
	if (!bpf->links.on_switch || !bpf->links.on_runtime)
		err(STATUS_ERROR, "cannot attach to the scheduler's tracepoints");
}

void probe_start(struct audit *audit, size_t buffer)
{
	if (geteuid())
		errx(STATUS_ERROR, "watching the scheduler needs root. Run it with sudo.");

	audit->nr_cpus = libbpf_num_possible_cpus();
	audit->cores = calloc(audit->nr_cpus, sizeof(*audit->cores));
	bpf = schedaudit_bpf__open();
	if (!audit->cores || !bpf)
		err(STATUS_ERROR, "cannot start");

	audit->tenancy = find_tags(&bpf->rodata->tag_flags) ? TENANCY_TAGGED : TENANCY_TOP_LEVEL;
	if (policy_kinds(audit).named)
		audit->tenancy = TENANCY_NAMED;

	load_programs(audit, buffer);
	read_topology(audit);

	ring = ring_buffer__new(bpf_map__fd(bpf->maps.samples), take_event, audit, NULL);
	if (!ring)
		err(STATUS_ERROR, "cannot map the event buffer");

	attach_all(audit);
}

void probe_drain(struct audit *audit)
{
	audit->now = monotonic();
	ring_buffer__consume(ring);
}

/* The sums of a cgroup that has gone leave the map, which would otherwise fill up. */
static void collect_exposure(struct audit *audit)
{
	int map = bpf_map__fd(bpf->maps.exposure);
	struct account_key key, next;
	bool more;

	for (size_t i = 0; i < audit->nr_accounts; i++)
		audit->accounts[i].beside_kernel = audit->accounts[i].beside_kernel_final;

	for (more = !bpf_map_get_next_key(map, NULL, &next); more;) {
		bool gone = !cgroups_is_live(next.tenant);
		struct account *account;
		__u64 time = 0;

		key = next;
		more = !bpf_map_get_next_key(map, &key, &next);
		bpf_map_lookup_elem(map, &key, &time);
		if (gone)
			bpf_map_delete_elem(map, &key);

		key.tenant = cgroups_tenant(audit, key.tenant);
		if (key.tenant == HOST)
			continue;

		account = audit_account(audit, key);
		account->beside_kernel += time;
		account->beside_kernel_final += gone ? time : 0;
	}
}

static void unmute(struct known *known, void *audit)
{
	if (known->muted)
		probe_watch(audit, known->id, known->watch);
	known->muted = false;
}

/* Bring everything in @audit up to the time of the last probe_drain(). */
void probe_refresh(struct audit *audit)
{
	__u64 lost = bpf->bss->lost_cgroup_events;

	audit_advance(audit, audit->now);
	collect_exposure(audit);

	for (unsigned int cpu = 0; cpu < audit->nr_cpus; cpu++)
		bpf_map_lookup_elem(bpf_map__fd(bpf->maps.lost), &cpu, &audit->cores[cpu].lost);

	if (lost != audit->lost_cgroup_events)
		cgroups_scan(audit);
	audit->lost_cgroup_events = lost;
	audit->renamed = bpf->bss->renamed;

	if (audit->untagged)
		cgroups_each(unmute, audit);

	read_topology(audit);
}

void probe_stop(struct audit *audit)
{
	audit->now = monotonic();
	schedaudit_bpf__detach(bpf);
	ring_buffer__consume(ring);
	probe_refresh(audit);
}
