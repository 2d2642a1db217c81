// SPDX-License-Identifier: GPL-2.0
/* Offer other modules a way back to this scheduler, and a way to end it. */
#include <linux/livepatch.h>

#include "runtime.h"

int plugsched_resume_init(void)
{
	struct plugsched_offer *offer;
	plugsched_abort_t *abort;

	guard(mutex)(&klp_mutex);

	offer = klp_shadow_alloc(THIS_MODULE, PLUGSCHED_RESUME_ID, sizeof(*offer), GFP_KERNEL,
				 NULL, NULL);
	abort = klp_shadow_alloc(THIS_MODULE, PLUGSCHED_ABORT_ID, sizeof(*abort), GFP_KERNEL,
				 NULL, NULL);
	if (!offer || !abort) {
		plugsched_resume_exit();
		return -ENOMEM;
	}

	*abort = plugsched_abort;
	offer->unconfirmed = plugsched_guard_unconfirmed;
	offer->resume = plugsched_resume;

	return 0;
}

/* Only the offer of a running scheduler is looked up, so nobody holds this one. */
void plugsched_resume_exit(void)
{
	klp_shadow_free(THIS_MODULE, PLUGSCHED_RESUME_ID, NULL);
	klp_shadow_free(THIS_MODULE, PLUGSCHED_ABORT_ID, NULL);
}
