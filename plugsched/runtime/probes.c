// SPDX-License-Identifier: GPL-2.0
/*
 * Keep kprobes and livepatches from going silent.
 *
 * Whatever hooks a function's ftrace site goes on working, since every call
 * still passes it. Two things cannot:
 *
 *  - a kprobe further into a retired body, which would never be hit;
 *  - a livepatch of a function that this scheduler changes, which takes every
 *    call before the JMP does.
 *
 * Whichever side comes second is refused. A later livepatch cannot be, and
 * gets a warning. One gap remains: register_kprobe() reads the blacklist before
 * it takes kprobe_mutex, so a probe that is registered during the pause gets by.
 */
#include <linux/ftrace.h>
#include <linux/kprobes.h>
#include <linux/livepatch.h>
#include <linux/slab.h>

#include "runtime.h"

#ifdef CONFIG_KPROBES
static struct kprobe_blacklist_entry *forbidden;

static bool find_kprobe(struct plugsched_switch *sw, u32 offset, u32 end)
{
	for (; offset < end; offset++) {
		void *address = plugsched_address(offset);

		if (get_kprobe(address)) {
			snprintf(sw->last.obstacle, sizeof(sw->last.obstacle),
				 "a kprobe is at %pS; remove it first", address);
			return true;
		}
	}

	return false;
}

static bool kprobes_conflict(struct plugsched_switch *sw)
{
	unsigned int i;

	for (i = 0; i < plugsched_nr_bodies; i++) {
		if (find_kprobe(sw, plugsched_bodies[i].dead, plugsched_bodies[i].end))
			return true;
	}

	return false;
}

void plugsched_probes_forbid(void)
{
	unsigned int i;

	lockdep_assert_held(&kprobe_mutex);

	for (i = 0; i < plugsched_nr_bodies; i++) {
		forbidden[i].start_addr = (unsigned long)_text + plugsched_bodies[i].dead;
		forbidden[i].end_addr = (unsigned long)_text + plugsched_bodies[i].end;
		list_add_tail_rcu(&forbidden[i].list, &kprobe_blacklist);
	}
}

void plugsched_probes_allow(void)
{
	unsigned int i;

	scoped_guard(mutex, &kprobe_mutex) {
		for (i = 0; i < plugsched_nr_bodies; i++)
			list_del_rcu(&forbidden[i].list);
	}

	synchronize_rcu();
}

static int kprobes_init(void)
{
	forbidden = kvcalloc(plugsched_nr_bodies, sizeof(*forbidden), GFP_KERNEL);

	return forbidden ? 0 : -ENOMEM;
}

static void kprobes_exit(void)
{
	kvfree(forbidden);
}
#else
static bool kprobes_conflict(struct plugsched_switch *sw) { return false; }
void plugsched_probes_forbid(void) { }
void plugsched_probes_allow(void) { }
static int kprobes_init(void) { return 0; }
static void kprobes_exit(void) { }
#endif

/* Nothing calls a retired function that has no JMP, so its ftrace site is dead too. */
void plugsched_probes_warn(void)
{
	unsigned int i;

	for (i = 0; i < plugsched_nr_bodies; i++) {
		unsigned long dead = (unsigned long)_text + plugsched_bodies[i].dead;
		unsigned long end = (unsigned long)_text + plugsched_bodies[i].end;

		if (dead < end && ftrace_location_range(dead, end - 1))
			pr_warn("tracers of %ps see no calls now: the module has its own version\n",
				(void *)dead);
	}
}

/*
 * extract.py has the module's __schedule() report its end through this. If it is
 * about to switch, that end is still to come, in vmlinux's lower half.
 */
notrace void plugsched_trace_exit(void *data, bool is_switch)
{
	if (!is_switch)
		compat_trace_sched_exit(data);
}

static bool is_changed(void *function)
{
	unsigned int i;

	for (i = 0; i < plugsched_nr_bodies; i++) {
		if (plugsched_address(plugsched_bodies[i].start) == function)
			return plugsched_bodies[i].changed;
	}

	return false;
}

/* The name of a function that both @patch and this scheduler change, or NULL. */
static const char *livepatch_conflict(struct klp_patch *patch)
{
	struct klp_object *object;
	struct klp_func *func;

	klp_for_each_object(patch, object) {
		klp_for_each_func(object, func) {
			if (patch->enabled && !func->nop && is_changed(func->old_func))
				return func->old_name;
		}
	}

	return NULL;
}

int plugsched_probes_check(struct plugsched_switch *sw)
{
	struct klp_patch *patch;

	lockdep_assert_held(&klp_mutex);

	list_for_each_entry(patch, &klp_patches, list) {
		const char *name = livepatch_conflict(patch);

		if (name) {
			snprintf(sw->last.obstacle, sizeof(sw->last.obstacle),
				 "livepatch %s replaces %s; disable it first",
				 patch->mod->name, name);
			return -ETXTBSY;
		}
	}

	return kprobes_conflict(sw) ? -ETXTBSY : 0;
}

static int on_module(struct notifier_block *block, unsigned long state, void *module)
{
	struct klp_patch *patch;

	if (state != MODULE_STATE_LIVE || !is_livepatch_module(module))
		return NOTIFY_DONE;

	guard(mutex)(&klp_mutex);

	list_for_each_entry(patch, &klp_patches, list) {
		const char *name = patch->mod == module ? livepatch_conflict(patch) : NULL;

		if (name && plugsched_running())
			pr_warn("livepatch %s overrides this scheduler's %s(); remove one of them\n",
				patch->mod->name, name);
	}

	return NOTIFY_DONE;
}

static struct notifier_block module_notifier = { .notifier_call = on_module };

int plugsched_probes_init(void)
{
	int err = kprobes_init();

	if (!err)
		register_module_notifier(&module_notifier);

	return err;
}

void plugsched_probes_exit(void)
{
	unregister_module_notifier(&module_notifier);
	kprobes_exit();
}
