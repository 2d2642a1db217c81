// SPDX-License-Identifier: GPL-2.0
/* A livepatch, built as kpatch builds them, that makes one system call return 77. */
#include <linux/livepatch.h>
#include <linux/module.h>

static long replacement(const struct pt_regs *regs)
{
	return 77;
}

static struct klp_func funcs[] = { { .new_func = replacement }, { } };
static struct klp_object objs[] = { { .funcs = funcs }, { } };
static struct klp_patch patch = { .mod = THIS_MODULE, .objs = objs, .replace = true };

static char *function;
module_param(function, charp, 0);

static int livepatch_init(void)
{
	funcs[0].old_name = function;

	return klp_enable_patch(&patch);
}
module_init(livepatch_init);

static void livepatch_exit(void)
{
}
module_exit(livepatch_exit);

MODULE_DESCRIPTION("A livepatch to test scheduler modules against");
MODULE_LICENSE("GPL");
MODULE_INFO(livepatch, "Y");
