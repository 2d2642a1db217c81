// SPDX-License-Identifier: GPL-2.0
/*
 * Run the edit's new initcalls after each switch, and undo them at teardown. New
 * entries in the tables of sysctls and cgroup files come and go with them.
 *
 * extract.py points their calls to register something at the stand-ins here,
 * which note what to remove. All of that runs under klp_mutex.
 */
#include <linux/cgroup.h>
#include <linux/debugfs.h>
#include <linux/slab.h>
#include <linux/sysctl.h>

#include "runtime.h"

struct registration {
	struct list_head	node;
	struct ctl_table_header	*header;
	struct dentry		*dentry;
	struct cftype		*files;
	bool			removed;
};

/* An open file calls these even after its removal, so they hold the module, and last as long. */
struct owned_fops {
	struct list_head		node;
	const struct file_operations	*original;
	const struct file_operations	*fops;
};

static LIST_HEAD(registrations);	/* the latest first */
static DEFINE_MUTEX(registrations_lock);
static LIST_HEAD(all_fops);

static struct registration *registration_add(void)
{
	struct registration *entry = kzalloc(sizeof(*entry), GFP_KERNEL | __GFP_NOFAIL);

	guard(mutex)(&registrations_lock);

	list_add(&entry->node, &registrations);

	return entry;
}

struct ctl_table_header *plugsched_register_sysctl(const char *path, struct ctl_table *table,
						   size_t size)
{
	return registration_add()->header = register_sysctl_sz(path, table, size);
}

void plugsched_register_sysctl_init(const char *path, struct ctl_table *table, const char *name,
				    size_t size)
{
	if (!plugsched_register_sysctl(path, table, size))
		pr_err("cannot register sysctls (%s) in %s\n", name, path);
}

/* The edit may remove a table itself, even in its teardown hook, which comes too late. */
void plugsched_unregister_sysctl(struct ctl_table_header *header)
{
	struct registration *entry;

	scoped_guard(mutex, &registrations_lock) {
		list_for_each_entry(entry, &registrations, node) {
			if (entry->header != header)
				continue;

			header = entry->removed ? NULL : header;
			entry->header = NULL;
			break;
		}
	}

	unregister_sysctl_table(header);
}

static struct dentry *note_dentry(struct dentry *dentry)
{
	if (!IS_ERR_OR_NULL(dentry))
		registration_add()->dentry = dget(dentry);

	return dentry;
}

static const struct file_operations *own(const struct file_operations *fops)
{
	struct owned_fops *owned;

	list_for_each_entry(owned, &all_fops, node) {
		if (owned->original == fops)
			return owned->fops;
	}

	owned = kmalloc(sizeof(*owned), GFP_KERNEL | __GFP_NOFAIL);
	owned->original = fops;
	owned->fops = kmemdup(fops, sizeof(*fops), GFP_KERNEL | __GFP_NOFAIL);
	*(struct module **)&owned->fops->owner = THIS_MODULE;
	list_add(&owned->node, &all_fops);

	return owned->fops;
}

struct dentry *plugsched_debugfs_create_dir(const char *name, struct dentry *parent)
{
	return note_dentry(debugfs_create_dir(name, parent));
}

struct dentry *plugsched_debugfs_create_file_full(const char *name, umode_t mode,
						  struct dentry *parent, void *data,
						  const void *aux,
						  const struct file_operations *fops)
{
	return note_dentry(debugfs_create_file_full(name, mode, parent, data, aux,
						    fops ? own(fops) : NULL));
}

struct dentry *plugsched_debugfs_create_file(const char *name, umode_t mode, struct dentry *parent,
					     void *data, const struct file_operations *fops)
{
	return plugsched_debugfs_create_file_full(name, mode, parent, data, NULL, fops);
}

/* The kernel's functions return nothing. A file of that name that was there before is not ours. */
#define DEFINE_DEBUGFS_STAND_IN(kind, pointer)							\
typeof(debugfs_create_##kind) plugsched_debugfs_create_##kind;					\
void plugsched_debugfs_create_##kind(const char *name, umode_t mode, struct dentry *parent,	\
				     pointer value)						\
{												\
	struct dentry *before = debugfs_lookup(name, parent);					\
												\
	debugfs_create_##kind(name, mode, parent, value);					\
	if (!IS_ERR(before))									\
		dput(before ?: note_dentry(debugfs_lookup(name, parent)));			\
}

DEFINE_DEBUGFS_STAND_IN(bool, bool *);
DEFINE_DEBUGFS_STAND_IN(u8, u8 *);
DEFINE_DEBUGFS_STAND_IN(u16, u16 *);
DEFINE_DEBUGFS_STAND_IN(u32, u32 *);
DEFINE_DEBUGFS_STAND_IN(u64, u64 *);
DEFINE_DEBUGFS_STAND_IN(ulong, unsigned long *);

static void register_table(const struct plugsched_table *table)
{
	int err = -EOPNOTSUPP;

	if (table->kind == PLUGSCHED_SYSCTL) {
		plugsched_register_sysctl_init(table->path, table->entries, "new", table->count);
		return;
	}

#ifdef CONFIG_CGROUP_SCHED
	if (table->kind == PLUGSCHED_CGROUP_V1)
		err = cgroup_add_legacy_cftypes(&cpu_cgrp_subsys, table->entries);
	else
		err = cgroup_add_dfl_cftypes(&cpu_cgrp_subsys, table->entries);
#endif
	if (err)
		pr_err("cannot add the new cgroup files (%d)\n", err);
	else
		registration_add()->files = table->entries;
}

void plugsched_initcalls_run(void)
{
	unsigned int i;

	for (i = 0; i < plugsched_nr_tables; i++)
		register_table(&plugsched_tables[i]);

	for (i = 0; i < plugsched_nr_initcalls; i++) {
		int err = plugsched_initcalls[i].function();

		/* As at boot, that stops nothing. */
		if (err)
			pr_warn("%ps returned %d\n", plugsched_initcalls[i].function, err);
	}
}

/* Before the teardown hook, which may free what the files show. */
void plugsched_initcalls_undo(void)
{
	struct registration *entry;

	/* Only this task changes the list. A handler that it waits for may want the lock. */
	list_for_each_entry(entry, &registrations, node) {
		struct ctl_table_header *header;

		scoped_guard(mutex, &registrations_lock) {
			header = entry->header;
			entry->removed = true;
		}

		unregister_sysctl_table(header);
#ifdef CONFIG_CGROUP_SCHED
		if (entry->files)
			cgroup_rm_cftypes(entry->files);
#endif
		if (entry->dentry && !d_unlinked(entry->dentry))
			debugfs_remove(entry->dentry);
	}
}

/* After that hook, which may pass the same entries to debugfs_remove(). */
void plugsched_initcalls_forget(void)
{
	struct registration *entry, *next;

	guard(mutex)(&registrations_lock);

	list_for_each_entry_safe(entry, next, &registrations, node) {
		dput(entry->dentry);
		list_del(&entry->node);
		kfree(entry);
	}
}

void plugsched_initcalls_exit(void)
{
	struct owned_fops *owned, *next;

	list_for_each_entry_safe(owned, next, &all_fops, node) {
		kfree(owned->fops);
		kfree(owned);
	}
}
