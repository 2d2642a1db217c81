// SPDX-License-Identifier: GPL-2.0
/*
 * New fields that lie in the padding of their struct, at no cost for a use.
 *
 * Each struct has two banks of padding. A module takes the one that its
 * predecessor has not, so both have their fields during a switch. The offset is
 * an operand of each instruction that uses a field, and is written here.
 *
 * A bank that no module has is zero: Linux clears what it allocates, a child
 * copies its parent, and fields.c wipes what a module leaves behind.
 */
#include <linux/memory.h>
#include <asm/text-patching.h>

#include "runtime.h"

static int bank = -1;

/* Before each switch to this scheduler, while none of its code runs. */
void plugsched_holes_choose(struct module *predecessor)
{
	const struct plugsched_hole_use *use = plugsched_hole_uses;
	int wanted = plugsched_bank_of(predecessor) == 0;

	if (!plugsched_nr_hole_uses || bank == wanted)
		return;

	bank = wanted;
	plugsched_bank_publish(bank);

	guard(mutex)(&text_mutex);

	for (; use < plugsched_hole_uses + plugsched_nr_hole_uses; use++) {
		s64 value = plugsched_shapes[use->id].banks[bank] + use->addend;

		text_poke((void *)plugsched_text + use->operand, &value, use->size);
	}
}

void *plugsched_hole(const void *instance, unsigned int id)
{
	return (void *)instance + plugsched_shapes[id].banks[max(bank, 0)];
}

bool plugsched_hole_is_dirty(void *data, unsigned int id)
{
	return plugsched_shapes[id].in_hole && memchr_inv(data, 0, plugsched_shapes[id].size);
}

bool plugsched_hole_wipe(void *data, unsigned int id)
{
	if (plugsched_shapes[id].in_hole)
		memset(data, 0, plugsched_shapes[id].size);

	return false;
}
