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
	const struct plugsched_pointer *pointer = plugsched_pointers;
	int cpu;

	for (; pointer < plugsched_pointers + plugsched_nr_pointers; pointer++) {
		for_each_possible_cpu(cpu)
			per_cpu(*pointer->place, cpu) = pointer->value;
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
