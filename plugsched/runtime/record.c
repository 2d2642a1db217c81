// SPDX-License-Identifier: GPL-2.0
/* The record through which modules find the one that runs. It is used under klp_mutex. */
#include <linux/livepatch.h>

#include "runtime.h"

/* For the length of a switch. Returns NULL if there is no memory. */
struct plugsched_record *plugsched_record_open(void)
{
	return klp_shadow_get_or_alloc(&klp_mutex, PLUGSCHED_RECORD_ID,
				       sizeof(struct plugsched_record), GFP_KERNEL, NULL, NULL);
}

void plugsched_record_close(struct plugsched_record *record)
{
	if (!record->running)
		klp_shadow_free(&klp_mutex, PLUGSCHED_RECORD_ID, NULL);
}

static struct module *running_module(void)
{
	struct plugsched_record *record = klp_shadow_get(&klp_mutex, PLUGSCHED_RECORD_ID);

	lockdep_assert_held(&klp_mutex);

	return record && record->running ? record->running->module : NULL;
}

bool plugsched_running(void)
{
	return running_module() == THIS_MODULE;
}

/* The running scheduler's module, with a reference, or NULL if it offers no way back. */
struct module *plugsched_get_resumable(plugsched_resume_t *resume)
{
	struct module *module = running_module();
	struct plugsched_offer *offer = module ? klp_shadow_get(module, PLUGSCHED_RESUME_ID) : NULL;

	if (!offer || offer->unconfirmed() || !try_module_get(module))
		return NULL;

	*resume = offer->resume;

	return module;
}

/* Have the running scheduler roll itself back, if there is one and it can. */
void plugsched_abort_running(void)
{
	struct module *module = running_module();
	plugsched_abort_t *abort = module ? klp_shadow_get(module, PLUGSCHED_ABORT_ID) : NULL;

	if (abort)
		(*abort)();
}

/* @address is where a frame goes on, in vmlinux or in this module. */
bool plugsched_waits_at(unsigned long address)
{
	const struct plugsched_wait *wait = plugsched_waits;

	for (; wait < plugsched_waits + plugsched_nr_waits; wait++) {
		if (address - 1 - (unsigned long)wait->base - wait->offset < wait->size)
			return true;
	}

	return false;
}

static int publish(bool is_needed, unsigned long id, const void *content, size_t size)
{
	void *shadow;

	if (!is_needed)
		return 0;

	shadow = klp_shadow_alloc(THIS_MODULE, id, size, GFP_KERNEL, NULL, NULL);
	if (!shadow)
		return -ENOMEM;

	memcpy(shadow, content, size);

	return 0;
}

/* Tell other modules what a switch away from this one has to do. */
int plugsched_record_init(void)
{
	plugsched_waits_at_t waits_at = plugsched_waits_at;
	int err, bank = 0;

	err = publish(!plugsched_builds_queues, PLUGSCHED_SAME_QUEUES_ID, "", 0) ?:
	      publish(plugsched_nr_waits, PLUGSCHED_WAITS_ID, &waits_at, sizeof(waits_at)) ?:
	      publish(plugsched_nr_hole_uses, PLUGSCHED_BANK_ID, &bank, sizeof(bank));
	if (err)
		plugsched_record_exit();

	return err;
}

void plugsched_record_exit(void)
{
	klp_shadow_free(THIS_MODULE, PLUGSCHED_SAME_QUEUES_ID, NULL);
	klp_shadow_free(THIS_MODULE, PLUGSCHED_WAITS_ID, NULL);
	klp_shadow_free(THIS_MODULE, PLUGSCHED_BANK_ID, NULL);
}

void plugsched_bank_publish(int bank)
{
	*(int *)klp_shadow_get(THIS_MODULE, PLUGSCHED_BANK_ID) = bank;
}

/* -1 if there is no @module, or it does not say. */
int plugsched_bank_of(struct module *module)
{
	int *bank = module ? klp_shadow_get(module, PLUGSCHED_BANK_ID) : NULL;

	return bank ? *bank : -1;
}

plugsched_waits_at_t plugsched_waits_of(struct module *module)
{
	plugsched_waits_at_t *waits_at = klp_shadow_get(module, PLUGSCHED_WAITS_ID);

	return waits_at ? *waits_at : NULL;
}

bool plugsched_needs_rebuild(struct module *module)
{
	return !klp_shadow_get(module, PLUGSCHED_SAME_QUEUES_ID);
}
