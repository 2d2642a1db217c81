// SPDX-License-Identifier: GPL-2.0
/*
 * An edit to features.h gives the module its own features, with its own numbers
 * and defaults. Whatever the operator sets there is also set in vmlinux's. Those
 * are what the next scheduler starts from, and what the code goes on testing for
 * each feature whose default the edit leaves alone.
 */
#include <linux/cpu.h>
#include <linux/jump_label.h>

#include "internals.h"
#include "runtime.h"

static void set_key(struct static_key *key, bool on)
{
	if (on)
		static_key_enable_cpuslocked(key);
	else
		static_key_disable_cpuslocked(key);
}

#if COMPAT_HAS_FEATURE_KEYS
/* By the byte, since @bits has 32 or 64 of them. */
static void set_feature(void *bits, struct static_key *keys, unsigned int i, bool on)
{
	u8 *byte = bits + i / BITS_PER_BYTE, mask = BIT(i % BITS_PER_BYTE);

	*byte = on ? *byte | mask : *byte & ~mask;
	set_key(&keys[i], on);
}

/* Before the switch, and again after it for what the operator has set in between. */
void plugsched_features_import(void)
{
	unsigned int i;

	guard(online_cpus)();

	for (i = 0; i < plugsched_nr_features; i++) {
		const struct plugsched_feature *feature = &plugsched_features[i];
		bool on = feature->on;

		if (feature->former >= 0 &&
		    !(sysctl_sched_features & BIT(feature->former)) == feature->was_on)
			on = !feature->was_on;

		set_feature(plugsched_feature_bits, plugsched_feature_keys, i, on);
	}
}

static void mirror(struct static_key *key, bool on)
{
	unsigned long i = key - (struct static_key *)plugsched_feature_keys;

	if (i < plugsched_nr_features && plugsched_features[i].former >= 0)
		set_feature(&sysctl_sched_features, sched_feat_keys, plugsched_features[i].former,
			    on);
}
#else
void plugsched_features_import(void) { }
static void mirror(struct static_key *key, bool on) { }
#endif

/* extract.py points the module's calls that set any static key at these. */
void plugsched_key_enable_cpuslocked(struct static_key *key)
{
	set_key(key, true);
	mirror(key, true);
}

void plugsched_key_disable_cpuslocked(struct static_key *key)
{
	set_key(key, false);
	mirror(key, false);
}

void plugsched_key_enable(struct static_key *key)
{
	guard(online_cpus)();

	plugsched_key_enable_cpuslocked(key);
}

void plugsched_key_disable(struct static_key *key)
{
	guard(online_cpus)();

	plugsched_key_disable_cpuslocked(key);
}
