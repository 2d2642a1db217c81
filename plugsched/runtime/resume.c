// SPDX-License-Identifier: GPL-2.0
/* The way back from a scheduler that fails its trial to the one that it replaced. */
#include <linux/livepatch.h>

#include "runtime.h"

static int resume_this(void)
{
	return plugsched_set_enabled(true);
}

int plugsched_resume_init(void)
{
	struct plugsched_offer *offer;

	guard(mutex)(&klp_mutex);

	offer = klp_shadow_alloc(THIS_MODULE, PLUGSCHED_RESUME_ID, sizeof(*offer), GFP_KERNEL,
				 NULL, NULL);
	if (!offer)
		return -ENOMEM;

	offer->unconfirmed = plugsched_trial_unconfirmed;
	offer->resume = resume_this;

	return 0;
}

/* Only the offer of a running scheduler is looked up, so nobody holds this one. */
void plugsched_resume_exit(void)
{
	klp_shadow_free(THIS_MODULE, PLUGSCHED_RESUME_ID, NULL);
}

/* The running scheduler's module, with a reference, or NULL if it offers no way back. */
struct module *plugsched_get_resumable(plugsched_resume_t *resume)
{
	struct plugsched_record *record = klp_shadow_get(&klp_mutex, PLUGSCHED_RECORD_ID);
	struct module *module = record && record->running ? record->running->module : NULL;
	struct plugsched_offer *offer = module ? klp_shadow_get(module, PLUGSCHED_RESUME_ID) : NULL;

	lockdep_assert_held(&klp_mutex);

	if (!offer || offer->unconfirmed() || !try_module_get(module))
		return NULL;

	*resume = offer->resume;

	return module;
}
