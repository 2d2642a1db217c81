// SPDX-License-Identifier: GPL-2.0
/*
 * Give variables of vmlinux the initial values of the edit, and take those back.
 *
 * A value that is no longer the default was set by the operator, and stays:
 * on the way in, and on the way out. Both happen in the pause, while the
 * queues are empty, so no scheduler meets the other's values.
 */
#include <linux/slab.h>

#include "runtime.h"

static struct {
	u64	value;
	bool	written;
} *saved;

static u64 read_value(const struct plugsched_value *value)
{
	u64 live = 0;

	memcpy(&live, plugsched_address(value->offset), value->size);

	return live;
}

static void write_value(const struct plugsched_value *value, u64 content)
{
	memcpy(plugsched_alias_data(value->offset), &content, value->size);
}

static u64 new_value(const struct plugsched_value *value)
{
	return (unsigned long)value->base + value->new;
}

void plugsched_values_apply(void)
{
	unsigned int i;

	for (i = 0; i < plugsched_nr_values; i++) {
		const struct plugsched_value *value = &plugsched_values[i];

		saved[i].value = read_value(value);
		saved[i].written = value->always || saved[i].value == value->old;
		if (saved[i].written)
			write_value(value, new_value(value));
	}
}

void plugsched_values_restore(void)
{
	unsigned int i;

	for (i = 0; i < plugsched_nr_values; i++) {
		const struct plugsched_value *value = &plugsched_values[i];

		if (saved[i].written && read_value(value) == new_value(value))
			write_value(value, saved[i].value);
	}
}

int plugsched_values_init(void)
{
	saved = kcalloc(plugsched_nr_values, sizeof(*saved), GFP_KERNEL);

	return saved ? 0 : -ENOMEM;
}

void plugsched_values_exit(void)
{
	kfree(saved);
}
