// SPDX-License-Identifier: GPL-2.0
/*
 * A test mode: fill the retired code with INT3, so that the kernel crashes if
 * any of it still runs. The few sites that the kernel patches are spared.
 */
#include <linux/slab.h>
#include <asm/text-patching.h>

#include "runtime.h"

static bool trap;
module_param(trap, bool, 0444);
MODULE_PARM_DESC(trap, "For testing: crash if replaced code runs (default: 0)");

static u8 *trapped_text;

int plugsched_traps_init(void)
{
	size_t size = 0;
	unsigned int i;

	if (!trap)
		return 0;

	for (i = 0; i < plugsched_nr_traps; i++)
		size += plugsched_traps[i].size;

	trapped_text = kvmalloc(size, GFP_KERNEL);

	return trapped_text ? 0 : -ENOMEM;
}

void plugsched_traps_exit(void)
{
	kvfree(trapped_text);
}

/* Set the traps, or put the code back. */
void plugsched_traps_write(bool set)
{
	u8 *copy = trapped_text;
	unsigned int i;

	for (i = 0; trap && i < plugsched_nr_traps; i++) {
		void *code = plugsched_alias_text(plugsched_traps[i].offset);
		u32 size = plugsched_traps[i].size;

		if (set) {
			memcpy(copy, code, size);
			memset(code, INT3_INSN_OPCODE, size);
		} else {
			memcpy(code, copy, size);
		}
		copy += size;
	}
}
