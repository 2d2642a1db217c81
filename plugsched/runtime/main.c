// SPDX-License-Identifier: GPL-2.0
/* Loading, unloading, and the files in /sys/module/NAME/plugsched/. */
#include <linux/fs.h>
#include <linux/rcupdate.h>
#include <linux/sysfs.h>

#include "runtime.h"

static bool enable = true;
module_param(enable, bool, 0);
MODULE_PARM_DESC(enable, "Switch to this scheduler while loading (default: 1)");

static unsigned int trial;
module_param(trial, uint, 0);
MODULE_PARM_DESC(trial, "Roll back unless confirmed within this many seconds (default: no trial)");

/* A load that goes on to fail frees the module, whatever its references. */
static bool is_loading(void)
{
	return READ_ONCE(THIS_MODULE->state) != MODULE_STATE_LIVE;
}

static ssize_t enabled_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	guard(mutex)(&klp_mutex);

	return sysfs_emit(buf, "%d\n", plugsched_running());
}

static ssize_t enabled_store(struct kobject *kobj, struct kobj_attribute *attr,
			     const char *buf, size_t count)
{
	if (!sysfs_streq(buf, "0") && !sysfs_streq(buf, "1"))
		return -EINVAL;

	if (is_loading())
		return -EBUSY;

	return plugsched_set_enabled(buf[0] == '1') ?: count;
}

static ssize_t trial_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return plugsched_trial_show(buf);
}

static ssize_t trial_store(struct kobject *kobj, struct kobj_attribute *attr,
			   const char *buf, size_t count)
{
	unsigned int seconds;

	if (is_loading())
		return -EBUSY;

	if (sysfs_streq(buf, "confirm"))
		return plugsched_trial_confirm() ?: count;
	if (sysfs_streq(buf, "reject"))
		return plugsched_trial_reject() ?: count;

	return kstrtouint(buf, 10, &seconds) ?: plugsched_trial_start(seconds) ?: count;
}

static ssize_t pause_ns_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return plugsched_request_show_pause(buf);
}

static ssize_t report_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return plugsched_request_show(buf);
}

static ssize_t rollbacks_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", plugsched_guard_rollbacks());
}

/* These two are binary, because they can be longer than a page. */
static ssize_t functions_read(struct file *file, struct kobject *kobj, compat_bin_attribute *attr,
			      char *buf, loff_t offset, size_t count)
{
	return memory_read_from_buffer(buf, count, &offset, plugsched_functions,
				       strlen(plugsched_functions));
}

static ssize_t patches_read(struct file *file, struct kobject *kobj, compat_bin_attribute *attr,
			    char *buf, loff_t offset, size_t count)
{
	return memory_read_from_buffer(buf, count, &offset, plugsched_patches,
				       strlen(plugsched_patches));
}

static struct kobj_attribute enabled_attr = __ATTR_RW(enabled);
static struct kobj_attribute trial_attr = __ATTR_RW(trial);
static struct kobj_attribute pause_ns_attr = __ATTR_RO(pause_ns);
static struct kobj_attribute report_attr = __ATTR_RO(report);
static struct kobj_attribute rollbacks_attr = __ATTR_RO(rollbacks);
static BIN_ATTR_RO(functions, 0);
static BIN_ATTR_RO(patches, 0);

static const struct attribute_group group = {
	.name		= "plugsched",
	.attrs		= (struct attribute *[]){
		&enabled_attr.attr, &trial_attr.attr, &pause_ns_attr.attr, &report_attr.attr,
		&rollbacks_attr.attr, NULL
	},
	.bin_attrs	= (compat_bin_attribute *[]){
		&bin_attr_functions, &bin_attr_patches, NULL
	},
};

/* Livepatch relocations carry no checksums, and the tables hold bare offsets. */
static int check_build_id(void)
{
	u8 id[BUILD_ID_SIZE_MAX] = { };

	BUILD_BUG_ON(sizeof(plugsched_build_id) != sizeof(id));

	build_id_parse_buf(__start_notes, id, __stop_notes - __start_notes);
	if (!memcmp(id, plugsched_build_id, sizeof(id)))
		return 0;

	pr_err("built for the kernel with build ID %20phN, but this is %20phN; build it again\n",
	       plugsched_build_id, id);

	return -EINVAL;
}

static int check_parameters(void)
{
	if (!trial || (enable && trial <= PLUGSCHED_MAX_TRIAL))
		return 0;

	pr_err("trial= takes at most %d seconds, and cannot go with enable=0\n",
	       PLUGSCHED_MAX_TRIAL);

	return -EINVAL;
}

static int __init plugsched_init(void)
{
	int err;

	err = check_build_id() ?: check_parameters() ?: plugsched_cmdline_check() ?:
	      plugsched_late_register() ?: plugsched_text_init();
	if (err)
		return err;

	plugsched_fixups_apply();

	err = plugsched_values_init();
	if (err)
		goto exit_text;

	err = plugsched_probes_init();
	if (err)
		goto exit_values;

	err = plugsched_record_init();
	if (err)
		goto exit_probes;

	err = plugsched_resume_init();
	if (err)
		goto exit_record;

	err = sysfs_create_group(&THIS_MODULE->mkobj.kobj, &group);
	if (err)
		goto exit_resume;

	err = trial ? plugsched_trial_start(trial) : plugsched_set_enabled(enable);
	if (!err)
		return 0;

	sysfs_remove_group(&THIS_MODULE->mkobj.kobj, &group);
	plugsched_holds_exit();
exit_resume:
	plugsched_resume_exit();
exit_record:
	plugsched_record_exit();
exit_probes:
	plugsched_probes_exit();
exit_values:
	plugsched_values_exit();
exit_text:
	plugsched_text_exit();

	return err;
}
module_init(plugsched_init);

static void __exit plugsched_exit(void)
{
	sysfs_remove_group(&THIS_MODULE->mkobj.kobj, &group);
	plugsched_trial_exit();
	plugsched_holds_exit();
	plugsched_resume_exit();
	plugsched_record_exit();
	plugsched_probes_exit();
	plugsched_initcalls_exit();
	plugsched_values_exit();
	plugsched_text_exit();

	/*
	 * A task that is exiting and in no queue escapes the inspection, and a
	 * hook's timer or work item may have been preempted on its way out.
	 */
	synchronize_rcu_tasks();
}
module_exit(plugsched_exit);

MODULE_DESCRIPTION("A replacement for the CPU scheduler");
MODULE_LICENSE("GPL");
MODULE_INFO(plugsched_format, "1");

/*
 * This has the loader resolve unexported symbols. No klp_patch is registered,
 * because a cumulative livepatch would then remove the scheduler.
 */
MODULE_INFO(livepatch, "Y");
