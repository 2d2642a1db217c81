// SPDX-License-Identifier: GPL-2.0
/* The rest of the kernel. It is never run. */
#include <toy.h>

unsigned long jiffies, user_limit;
char boot_command_line[16] __initdata;

/* The bytes of "-" lie in here, where a relocation may change them. */
const unsigned long relocated = 0xffffffff8100002d;

#define OPAQUE __attribute__((__noipa__))

OPAQUE void __fentry__(void) { }
OPAQUE void report(const char *file, int line) { }
OPAQUE void sealed_helper(void) { }
OPAQUE void arch_idle(void) { jiffies++; }
OPAQUE struct task *__switch_to_asm(struct task *prev, struct task *next) { return prev; }

/* As in Linux, it can lead to schedule(), and yet atomic code calls it. */
OPAQUE void printk(const char *text)
{
	if (!text)
		schedule();
}

OPAQUE void wait_for_disk(void)
{
	schedule();
}

void system_call(struct task *p, int number)
{
	wake_up_process(p);
	set_user_nice(p, number);
	sched_setaffinity(p);
	set_quota(number);
	partition_domains();
	rt_mutex_schedule();
	sched_tick();
	if (is_urgent(p) && !kernel_clone(p))
		wait_for_child(p);
	jiffies = sched_clock();
}

void __init start_kernel(void)
{
	sched_init();
}

/* What objtool would list. */
asm(".pushsection .ibt_endbr_seal,\"a\"; .long sealed_helper - .; .popsection");
