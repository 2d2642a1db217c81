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

/* Tell other modules whether a switch to or from this one has to rebuild the queues. */
int plugsched_record_init(void)
{
	if (plugsched_builds_queues)
		return 0;

	return klp_shadow_alloc(THIS_MODULE, PLUGSCHED_SAME_QUEUES_ID, 0, GFP_KERNEL, NULL, NULL) ?
	       0 : -ENOMEM;
}

void plugsched_record_exit(void)
{
	klp_shadow_free(THIS_MODULE, PLUGSCHED_SAME_QUEUES_ID, NULL);
}

bool plugsched_needs_rebuild(struct module *module)
{
	return !klp_shadow_get(module, PLUGSCHED_SAME_QUEUES_ID);
}
