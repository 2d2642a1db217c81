// SPDX-License-Identifier: GPL-2.0
/*
 * Register the module's jump labels and static calls, where the loader has not.
 *
 * A loader that scans kallsyms for each symbol is spared that work: klp.py gives the
 * keys as offsets from _text. Those are wrong on another build of the kernel, and the
 * loader would follow them. So it hides both tables until the build ID is checked.
 * Until then, labels keep their default and calls go through their trampolines.
 */
#include <linux/notifier.h>
#include <linux/static_call.h>

#include "runtime.h"

#if COMPAT_SCANS_SYMBOLS
static int announce(notifier_fn_t notify)
{
	return notifier_to_errno(notify(NULL, MODULE_STATE_COMING, THIS_MODULE));
}

/* The kernel takes them back by itself, also if the load goes on to fail. */
int plugsched_late_register(void)
{
	struct module *mod = THIS_MODULE;
	int err;

	mod->jump_entries = plugsched_late_labels;
	mod->num_jump_entries = plugsched_late_labels_end - plugsched_late_labels;
	err = announce(jump_label_module_notify);
	if (err) {
		mod->num_jump_entries = 0;
		return err;
	}

	mod->static_call_sites = plugsched_late_calls;
	mod->num_static_call_sites = plugsched_late_calls_end - plugsched_late_calls;
	err = announce(static_call_module_notify);
	if (err)
		mod->num_static_call_sites = 0;

	return err;
}
#else
int plugsched_late_register(void) { return 0; }
#endif
