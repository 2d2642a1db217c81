// SPDX-License-Identifier: GPL-2.0
/* Tell which options a kernel lacks by what they leave in it. Many have no config file. */
#include <bpf/btf.h>
#include <err.h>
#include <string.h>

#include "schedaudit.h"

static const struct {
	const char	*option;
	const char	*type;		/* that only this option defines */
	__u32		kind;
} needs[] = {
	{ "CONFIG_SMP", "sched_domain", BTF_KIND_STRUCT },
	{ "CONFIG_CGROUP_SCHED", "task_group", BTF_KIND_STRUCT },
	{ "CONFIG_BPF_EVENTS", "btf_trace_sched_switch", BTF_KIND_TYPEDEF },
};

/* The verifier finds the runqueues by name, and only CONFIG_KALLSYMS_ALL names variables. */
static bool names_runqueues(FILE *kallsyms)
{
	char name[512];

	while (kallsyms && fscanf(kallsyms, "%*s %*s %511s%*[^\n]", name) == 1) {
		if (!strcmp(name, "runqueues"))
			return true;
	}

	return false;
}

static int report(const char *option)
{
	warnx("this kernel lacks %s. Boot one that was built with it.", option);

	return 1;
}

/* Name each missing option, and return their number. @kallsyms is NULL if there is no such file. */
int kconfig_report(const struct btf *btf, FILE *kallsyms)
{
	int missing = 0;

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		if (btf__find_by_name_kind(btf, needs[i].type, needs[i].kind) < 0)
			missing += report(needs[i].option);
	}
	if (!names_runqueues(kallsyms))
		missing += report("CONFIG_KALLSYMS_ALL");

	return missing;
}
