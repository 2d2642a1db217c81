// SPDX-License-Identifier: GPL-2.0
/*
 * Attach BPF to the scheduler until killed. Prints "attached" once it has.
 *
 * bpfhook fentry FUNCTION	count its calls; SIGUSR1 prints the count
 * bpfhook fexit FUNCTION	the same for its returns
 * bpfhook scheduler		a sched_ext scheduler with only default operations
 */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct btf *btf;

static int must(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);

	return result;
}

static int attach_counter(const char *function, enum bpf_attach_type type)
{
	int map = must(bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, 8, 1, NULL), "map");
	const struct bpf_insn count[] = {
		{ BPF_LD | BPF_DW | BPF_IMM, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, 0, map },
		{ },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1 },
		{ BPF_STX | BPF_DW | BPF_ATOMIC, BPF_REG_1, BPF_REG_0, 0, BPF_ADD },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 0 },
		{ BPF_JMP | BPF_EXIT },
	};
	struct bpf_prog_load_opts opts = {
		.sz = sizeof(opts),
		.expected_attach_type = type,
		.attach_btf_id = must(btf__find_by_name_kind(btf, function, BTF_KIND_FUNC), "BTF"),
	};
	int program = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", count,
				    sizeof(count) / sizeof(struct bpf_insn), &opts);

	must(bpf_raw_tracepoint_open(NULL, must(program, "load")), "attach");

	return map;
}

static int find_struct(const char *name)
{
	return must(btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT), name);
}

static unsigned int member_offset(int id, const char *name)
{
	const struct btf_type *type = btf__type_by_id(btf, id);

	for (int i = 0; i < btf_vlen(type); i++) {
		if (!strcmp(btf__name_by_offset(btf, btf_members(type)[i].name_off), name))
			return btf_member_bit_offset(type, i) / 8;
	}

	errx(1, "no member %s", name);
}

/* Returns the map, whose element has to be deleted to detach the scheduler. */
static int attach_scheduler(void)
{
	int id = find_struct("bpf_struct_ops_sched_ext_ops"), zero = 0, map;
	struct bpf_map_create_opts opts = { .sz = sizeof(opts), .btf_vmlinux_value_type_id = id };
	int size = btf__type_by_id(btf, id)->size;
	struct btf *own = btf__new_empty();
	char *value = calloc(1, size);

	/* The kernel wants some BTF of ours, although there is no program. */
	btf__add_int(own, "int", 4, BTF_INT_SIGNED);
	must(btf__load_into_kernel(own), "BTF");
	opts.btf_fd = btf__fd(own);

	memcpy(value + member_offset(id, "data") +
	       member_offset(find_struct("sched_ext_ops"), "name"), "test", 4);
	map = must(bpf_map_create(BPF_MAP_TYPE_STRUCT_OPS, NULL, 4, size, 1, &opts), "map");
	must(bpf_map_update_elem(map, &zero, value, 0), "attach");

	return map;
}

int main(int argc, char **argv)
{
	int map, number, zero = 0;
	unsigned long long calls;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	setlinebuf(stdout);

	btf = btf__load_vmlinux_btf();
	if (!btf)
		err(1, "BTF");

	if (argc == 3 && !strcmp(argv[1], "fentry"))
		map = attach_counter(argv[2], BPF_TRACE_FENTRY);
	else if (argc == 3 && !strcmp(argv[1], "fexit"))
		map = attach_counter(argv[2], BPF_TRACE_FEXIT);
	else if (argc == 2 && !strcmp(argv[1], "scheduler"))
		map = attach_scheduler();
	else
		errx(2, "usage: bpfhook fentry|fexit FUNCTION, or bpfhook scheduler");

	puts("attached");
	while (!sigwait(&signals, &number) && number == SIGUSR1) {
		must(bpf_map_lookup_elem(map, &zero, &calls), "count");
		printf("%llu\n", calls);
	}

	if (argc == 2)
		must(bpf_map_delete_elem(map, &zero), "detach");

	return 0;
}
