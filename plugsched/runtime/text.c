// SPDX-License-Identifier: GPL-2.0
/*
 * Write and remove the JMPs.
 *
 * The writes happen with all CPUs stopped, and never in code that an NMI runs.
 */
#include <linux/jump_label.h>
#include <linux/slab.h>
#include <asm/nops.h>
#include <asm/text-patching.h>

#include "runtime.h"

/* The live bytes, not the build's: boot may have patched calls and returns. */
static u8 (*saved_text)[JMP32_INSN_SIZE];
static struct jump_entry **label_entries;

static void site_jump(const struct plugsched_site *site, u8 *insn)
{
	__text_gen_insn(insn, JMP32_INSN_OPCODE, plugsched_address(site->offset),
			site->base + site->target, JMP32_INSN_SIZE);
}

/*
 * The kernel would BUG() on finding our JMP where it keeps a jump label. It
 * leaves alone the labels of freed init code, so mark this one as such.
 */
static void label_suspend(struct jump_entry *entry)
{
	jump_entry_set_init(plugsched_alias_label(entry), true);
}

/* Its key may have flipped meanwhile. */
static void label_resume(struct jump_entry *entry, unsigned int size)
{
	void *code = (void *)jump_entry_code(entry);
	u8 opcode = size == JMP8_INSN_SIZE ? JMP8_INSN_OPCODE : JMP32_INSN_OPCODE;
	u8 insn[JMP32_INSN_SIZE];

	if (static_key_enabled(jump_entry_key(entry)) != jump_entry_is_branch(entry))
		__text_gen_insn(insn, opcode, code, (void *)jump_entry_target(entry), size);
	else
		memcpy(insn, x86_nops[size], size);

	memcpy(plugsched_alias_text(code - plugsched_address(0)), insn, size);
	jump_entry_set_init(plugsched_alias_label(entry), false);
}

/* The sites are dealt out in @parts runs, one for each CPU. */
static unsigned int first_site(unsigned int part, unsigned int parts)
{
	return plugsched_nr_sites * part / parts;
}

static bool is_beneath(const struct plugsched_range *label, const struct plugsched_site *site)
{
	return label->offset - site->offset < JMP32_INSN_SIZE;
}

void plugsched_text_redirect(unsigned int part, unsigned int parts)
{
	u8 insn[JMP32_INSN_SIZE];
	unsigned int i;

	for (i = first_site(part, parts); i < first_site(part + 1, parts); i++) {
		void *address = plugsched_address(plugsched_sites[i].offset);

		memcpy(saved_text[i], address, sizeof(insn));
		site_jump(&plugsched_sites[i], insn);
		memcpy(plugsched_alias_text(plugsched_sites[i].offset), insn, sizeof(insn));
	}

	if (part)
		return;

	for (i = 0; i < plugsched_nr_labels; i++)
		label_suspend(label_entries[i]);

	plugsched_traps_write(true);
}

/* Restoring over someone else's patch would crash when they remove it. */
int plugsched_text_check_restore(void)
{
	u8 insn[JMP32_INSN_SIZE];
	unsigned int i;

	for (i = 0; i < plugsched_nr_sites; i++) {
		const struct plugsched_site *site = &plugsched_sites[i];

		site_jump(site, insn);
		if (memcmp(plugsched_address(site->offset), insn, sizeof(insn))) {
			pr_err("the JMP in %s() was overwritten; remove any probe there\n",
			       site->name);
			return -ETXTBSY;
		}
	}

	return 0;
}

void plugsched_text_restore(unsigned int part, unsigned int parts)
{
	unsigned int i, label;

	for (i = first_site(part, parts); i < first_site(part + 1, parts); i++) {
		const struct plugsched_site *site = &plugsched_sites[i];

		memcpy(plugsched_alias_text(site->offset), saved_text[i], sizeof(saved_text[i]));

		for (label = 0; label < plugsched_nr_labels; label++) {
			if (is_beneath(&plugsched_labels[label], site))
				label_resume(label_entries[label], plugsched_labels[label].size);
		}
	}

	if (!part)
		plugsched_traps_write(false);
}

/* Boot sorts the table, so the build cannot know where an entry is. */
static struct jump_entry *label_find(const struct plugsched_range *label)
{
	struct jump_entry *entry;

	for (entry = __start___jump_table; entry < __stop___jump_table; entry++) {
		if ((void *)jump_entry_code(entry) == plugsched_address(label->offset))
			return entry;
	}

	return NULL;
}

int plugsched_text_init(void)
{
	unsigned int i;

	saved_text = kcalloc(plugsched_nr_sites, sizeof(*saved_text), GFP_KERNEL);
	label_entries = kcalloc(plugsched_nr_labels, sizeof(*label_entries), GFP_KERNEL);
	if (!saved_text || !label_entries || plugsched_traps_init()) {
		plugsched_text_exit();
		return -ENOMEM;
	}

	for (i = 0; i < plugsched_nr_labels; i++) {
		label_entries[i] = label_find(&plugsched_labels[i]);
		if (WARN_ON(!label_entries[i])) {
			plugsched_text_exit();
			return -ENOEXEC;
		}
	}

	return 0;
}

void plugsched_text_exit(void)
{
	plugsched_traps_exit();
	kfree(label_entries);
	kfree(saved_text);
}
