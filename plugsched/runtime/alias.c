// SPDX-License-Identifier: GPL-2.0
/*
 * Writable aliases of the kernel's text, its jump table and its constants.
 *
 * text_poke() switches address spaces and flushes the TLB for every write,
 * which would dominate the pause. All writes go through these aliases instead,
 * which exist only during an attempt.
 */
#include <linux/jump_label.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "runtime.h"

struct alias {
	void	*start;
	void	*mapping;
};

static struct alias text_alias, label_alias, data_alias;

static int alias_map(struct alias *alias, void *start, void *end)
{
	unsigned int i, count;
	struct page **pages;

	alias->start = PTR_ALIGN_DOWN(start, PAGE_SIZE);
	count = DIV_ROUND_UP(end - alias->start, PAGE_SIZE);

	pages = kvmalloc_array(count, sizeof(*pages), GFP_KERNEL);
	if (!pages)
		return -ENOMEM;

	for (i = 0; i < count; i++)
		pages[i] = virt_to_page(alias->start + i * PAGE_SIZE);

	alias->mapping = vmap(pages, count, VM_MAP, PAGE_KERNEL);
	kvfree(pages);

	return alias->mapping ? 0 : -ENOMEM;
}

static void *writable(const struct alias *alias, void *address)
{
	return alias->mapping + (address - alias->start);
}

void *plugsched_alias_text(u32 offset)
{
	return writable(&text_alias, plugsched_address(offset));
}

void *plugsched_alias_data(u32 offset)
{
	void *address = plugsched_address(offset);

	return is_kernel_rodata((unsigned long)address) ? writable(&data_alias, address) : address;
}

struct jump_entry *plugsched_alias_label(struct jump_entry *entry)
{
	return writable(&label_alias, entry);
}

int plugsched_alias_map(void)
{
	return alias_map(&text_alias, _text, _etext) ?:
	       alias_map(&label_alias, __start___jump_table, __stop___jump_table) ?:
	       (plugsched_nr_values ? alias_map(&data_alias, __start_rodata, __end_rodata) : 0);
}

/* Safe whether plugsched_alias_map() succeeded, failed or was never called. */
void plugsched_alias_unmap(void)
{
	vunmap(text_alias.mapping);
	vunmap(label_alias.mapping);
	vunmap(data_alias.mapping);
	data_alias.mapping = NULL;
	text_alias.mapping = NULL;
	label_alias.mapping = NULL;

	/* vunmap() is lazy, and TLBs could keep kernel text writable. */
	vm_unmap_aliases();
}
