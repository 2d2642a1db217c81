// SPDX-License-Identifier: GPL-2.0
/*
 * Do for the scheduler's code and data what boot does for vmlinux, and the
 * module loader leaves out. None of that code has run yet.
 */
#include <linux/memory.h>
#include <linux/percpu.h>
#include <asm/text-patching.h>

#include "runtime.h"

/* The loader copies a per-CPU variable's initial value, but does not relocate it. */
static void write_percpu_pointers(void)
{
	unsigned int i;
	int cpu;

	for (i = 0; i < plugsched_nr_pointers; i++) {
		for_each_possible_cpu(cpu)
			*per_cpu_ptr(plugsched_pointers[i].place, cpu) = plugsched_pointers[i].value;
	}
}

/* An operand such as the limit in access_ok() is a placeholder until it is patched. */
static void write_runtime_constants(void)
{
	const struct plugsched_constant *constant = plugsched_constants;

	guard(mutex)(&text_mutex);

	for (; constant < plugsched_constants + plugsched_nr_constants; constant++)
		text_poke((void *)plugsched_text + constant->operand,
			  plugsched_address(constant->variable), constant->size);
}

void plugsched_fixups_apply(void)
{
	write_percpu_pointers();
	write_runtime_constants();
}
