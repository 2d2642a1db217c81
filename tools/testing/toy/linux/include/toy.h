/* SPDX-License-Identifier: GPL-2.0 */
/* What the toy scheduler gets from the rest of its kernel. */
#ifndef _TOY_H
#define _TOY_H

#define NULL			((void *)0)
#define BIT(n)			(1UL << (n))
#define __section(name)		__attribute__((__section__(name)))
#define __aligned(n)		__attribute__((__aligned__(n)))
#define __maybe_unused		__attribute__((__unused__))
#define __used			__attribute__((__used__))
#define __weak			__attribute__((__weak__))
#define noinline		__attribute__((__noinline__))
#define notrace			__attribute__((__no_instrument_function__))
#define __init			__section(".init.text")
#define __initdata		__section(".init.data")
#define __sched			__section(".sched.text")
#define noinstr			noinline __section(".noinstr.text")
#define DEFINE_PER_CPU(t, name)	__section(".data..percpu") t name

#define LISTED(section, name)	asm(".pushsection " section ",\"a\"; .quad " #name "; .popsection")
#define EXPORT_SYMBOL(name)	LISTED(".export_symbol", name)
#define late_initcall(name)	LISTED(".initcall7.init", name)

#define __setup(text, fn)						\
	static const char __setup_str_##fn[] __section(".init.rodata") = text; \
	static const void *__setup_##fn[] __used __section(".init.setup") = { __setup_str_##fn, fn }

#define printk_once(text) ({						\
	static _Bool __section(".data..once") __already_done;		\
	if (!__already_done) {						\
		__already_done = 1;					\
		printk(text);						\
	}								\
})

#define printk_limited(text, burst) ({					\
	static int _left = burst;					\
	if (_left-- > 0)						\
		printk(text);						\
})

#define might_sleep()		report(__FILE__, __LINE__)

/* An operand that boot sets to the value of a variable. */
#define runtime_const(name) ({						\
	unsigned long __value;						\
	asm("movabs $0x1122334455667788, %0\n1:\n"			\
	    ".pushsection runtime_ptr_" #name ",\"a\"\n"		\
	    ".long 1b - 8 - .\n.popsection" : "=r" (__value));		\
	__value;							\
})

#define offsetof(type, member)	__builtin_offsetof(type, member)
#define container_of(pointer, type, member) ({				\
	void *__member = (void *)(pointer);				\
	(type *)(__member - offsetof(type, member));			\
})

#define MAX_THREADS		100

struct list_head {
	struct list_head	*next, *prev;
};

struct hrtimer {
	void	(*function)(struct hrtimer *timer);
};

#define CLOCK_MONOTONIC		1
#define CLOCK_REALTIME		0
#define HRTIMER_MODE_REL	1

static inline void hrtimer_init(struct hrtimer *timer, int clock, int mode)
{
	timer->function = NULL;
}

struct entity {
	long		runtime;
	unsigned int	queued : 1;
	unsigned int	delayed : 1;
};

struct task {
	int		prio;
	long		weight;
	struct entity	se;
};

struct file {
	int	flags;
	long	position;
};

static inline int is_urgent(struct task *p)
{
	return p->prio > 98;
}

extern unsigned long jiffies, user_limit;
extern char boot_command_line[];

void printk(const char *text);
void report(const char *file, int line);
void wait_for_disk(void);
void sealed_helper(void);
int kernel_clone(struct task *p);
void wait_for_child(struct task *p);
struct task *__switch_to_asm(struct task *prev, struct task *next);

/* What the scheduler offers. */
void sched_init(void);
void schedule(void);
void rt_mutex_schedule(void);
int sched_fork(struct task *p);
void sched_tick(void);
void wake_up_process(struct task *p);
void set_user_nice(struct task *p, int nice);
void sched_setaffinity(struct task *p);
void partition_domains(void);
void set_quota(int percent);
void arch_idle(void);
unsigned long sched_clock(void);

#endif /* _TOY_H */
