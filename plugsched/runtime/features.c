// SPDX-License-Identifier: GPL-2.0
/*
 * An edit to features.h gives the module its own features, with its own numbers
 * and defaults. What the operator has set goes with the scheduler that runs.
 */
#include <linux/jump_label.h>

#include "internals.h"
#include "runtime.h"

#ifdef CONFIG_SCHED_DEBUG
/* The module's bits as they were last set here. Any difference is the operator's doing. */
static unsigned int imported;

static void set_feature(unsigned int *bits, struct static_key *keys, unsigned int i, bool on)
{
	*bits = on ? *bits | BIT(i) : *bits & ~BIT(i);
	if (on)
		static_key_enable(&keys[i]);
	else
		static_key_disable(&keys[i]);
}

/* Before the switch, and again once the previous module has handed its settings back. */
void plugsched_features_import(void)
{
	unsigned int i, *bits = plugsched_feature_bits;

	for (i = 0; i < plugsched_nr_features; i++) {
		const struct plugsched_feature *feature = &plugsched_features[i];
		bool on = feature->on;

		if (feature->former >= 0 &&
		    !(sysctl_sched_features & BIT(feature->former)) == feature->was_on)
			on = !feature->was_on;

		set_feature(bits, plugsched_feature_keys, i, on);
		imported = *bits;
	}
}

void plugsched_features_export(void)
{
	unsigned int i, *bits = plugsched_feature_bits;

	for (i = 0; i < plugsched_nr_features; i++) {
		if (plugsched_features[i].former >= 0 && (*bits ^ imported) & BIT(i))
			set_feature(&sysctl_sched_features, sched_feat_keys,
				    plugsched_features[i].former, *bits & BIT(i));
	}
}
#else
void plugsched_features_import(void) { }
void plugsched_features_export(void) { }
#endif
