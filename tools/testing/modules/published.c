// SPDX-License-Identifier: GPL-2.0
/* The new file of edits.published(), written as for a kernel that is going to be rebuilt. */
#include <linux/debugfs.h>
#include <linux/mmu_context.h>
#include <linux/sysctl.h>

#include "series.h"
#include "sched.h"

static int checks, errors, limit = CONFIG_SCHED_PUBLISHED_LIMIT;
static u32 booted;
static DEFINE_STATIC_KEY_FALSE(has_sse3);
atomic_t published_serials, published_freed;

/* Each queue's new list has to hold exactly its entities. */
void published_tick(struct rq *rq, struct sched_entity *curr)
{
	rq->ticks++;

	for (; curr; curr = curr->parent) {
		struct cfs_rq *cfs_rq = curr->cfs_rq;
		struct sched_entity *se;
		unsigned int count = 0;

		list_for_each_entry(se, &cfs_rq->listed, listed_node)
			count += se->cfs_rq == cfs_rq && se->on_rq;

		checks += count > 1 && sched_feat(PUBLISHED);
		errors += count != cfs_rq->NR_ENTITIES;
	}
}

static int hello_show(struct seq_file *m, void *v)
{
	seq_printf(m, "%s\n", static_branch_likely(&has_sse3) ? CONFIG_SCHED_PUBLISHED_WORD : "");

	return 0;
}
DEFINE_SHOW_ATTRIBUTE(hello);

#define NUMBER(name, variable) \
	{ .procname = name, .data = &(variable), .maxlen = sizeof(int), .mode = 0644, \
	  .proc_handler = proc_dointvec }

static struct ctl_table numbers[] = {
	NUMBER("sched_published_checks", checks),
	NUMBER("sched_published_errors", errors),
	NUMBER("sched_published_limit", limit),
	NUMBER("sched_published_freed", published_freed.counter),
	END_OF_SYSCTLS
};

static int __init published_init(void)
{
	struct dentry *directory = debugfs_create_dir("published", NULL);

	booted++;
	if (boot_cpu_has(X86_FEATURE_XMM3))
		static_branch_enable(&has_sse3);
	debugfs_create_file("hello", 0444, directory, NULL, &hello_fops);
	debugfs_create_u32("published_booted", 0444, NULL, &booted);
	register_sysctl_init("kernel", numbers);

	return 0;
}
late_initcall(published_init);
