// SPDX-License-Identifier: GPL-2.0
/*
 * The controls and statistics of kernel protection. This file follows
 * core_protect.c in build_utility.c.
 */

#define CORE_PROTECT_TEXT_MAX	64

/* Orders the two inputs of the mode. The CPU hotplug lock nests inside. */
static DEFINE_MUTEX(core_protect_mutex);
static unsigned int core_protect_wanted = CORE_PROTECT_WAYS;
static bool core_protect_needed;

/* In the order of the CORE_PROTECT_ bits. */
static const char * const core_protect_words[] = { "syscall", "irq", "kvm", "strict" };

static void core_protect_update(void)
{
	unsigned int mode = core_protect_wanted;

	lockdep_assert_held(&core_protect_mutex);

	if (mode == CORE_PROTECT_AUTO)
		mode = arch_core_leaks() ? CORE_PROTECT_WAYS : 0;

	core_protect_switch(core_protect_needed ? mode : 0);
}

static void core_protect_announce(void)
{
	if (core_protect_wanted == CORE_PROTECT_AUTO)
		pr_info("sched: kernel protection is %s, as this CPU has %s known leak between siblings\n",
			str_on_off(arch_core_leaks()), arch_core_leaks() ? "a" : "no");
}

/* There is nobody to pause unless core scheduling is on. */
void core_protect_set_needed(bool needed)
{
	guard(mutex)(&core_protect_mutex);

	core_protect_needed = needed;
	core_protect_update();
}

/* Returns the mode that @text names, or -EINVAL. */
static int core_protect_parse(const char *text)
{
	char buffer[CORE_PROTECT_TEXT_MAX], *rest, *word;
	int mode = 0;

	if (strscpy(buffer, text) < 0)
		return -EINVAL;

	rest = strim(buffer);
	if (!strcmp(rest, "0") || !strcmp(rest, "off"))
		return 0;
	if (!strcmp(rest, "1") || !strcmp(rest, "on"))
		return CORE_PROTECT_WAYS;
	if (!strcmp(rest, "auto"))
		return CORE_PROTECT_AUTO;

	while ((word = strsep(&rest, ","))) {
		int bit = match_string(core_protect_words, ARRAY_SIZE(core_protect_words), word);

		if (bit < 0)
			return -EINVAL;
		mode |= BIT(bit);
	}

	return mode == CORE_PROTECT_STRICT ? mode | CORE_PROTECT_WAYS : mode;
}

static int __init setup_core_protect(char *text)
{
	int mode = core_protect_parse(text);

	if (mode < 0)
		pr_warn("sched: ignoring sched_core_kernel_protection=%s: give off, on, auto, or a list out of syscall,irq,kvm,strict\n",
			text);
	else
		core_protect_wanted = mode;

	return 1;
}
__setup("sched_core_kernel_protection=", setup_core_protect);

#ifdef CONFIG_SYSCTL
static void core_protect_format(char *text, unsigned long mode)
{
	int bit, length = 0;

	if (mode == CORE_PROTECT_AUTO) {
		strscpy(text, "auto", CORE_PROTECT_TEXT_MAX);
		return;
	}

	if (!mode || mode == CORE_PROTECT_WAYS) {
		strscpy(text, str_on_off(mode), CORE_PROTECT_TEXT_MAX);
		return;
	}

	if (mode == (CORE_PROTECT_WAYS | CORE_PROTECT_STRICT))
		mode = CORE_PROTECT_STRICT;

	for_each_set_bit(bit, &mode, ARRAY_SIZE(core_protect_words))
		length += scnprintf(text + length, CORE_PROTECT_TEXT_MAX - length, "%s%s",
				    length ? "," : "", core_protect_words[bit]);
}

static int core_protect_sysctl(const struct ctl_table *table, int write,
			       void *buffer, size_t *lenp, loff_t *ppos)
{
	char text[CORE_PROTECT_TEXT_MAX];
	struct ctl_table copy = *table;
	int mode;

	if (!write) {
		core_protect_format(text, READ_ONCE(core_protect_wanted));
		copy.data = text;
		return proc_dostring(&copy, write, buffer, lenp, ppos);
	}

	/* proc_dostring() would cut a long value short, and accept the rest. */
	mode = *ppos ? -EINVAL : core_protect_parse(buffer);
	if (mode < 0)
		return mode;

	guard(mutex)(&core_protect_mutex);

	WRITE_ONCE(core_protect_wanted, mode);
	core_protect_update();
	core_protect_announce();

	return 0;
}

static struct ctl_table core_protect_sysctls[] = {
	{
		.procname	= "sched_core_kernel_protection",
		.maxlen		= CORE_PROTECT_TEXT_MAX,
		.mode		= 0644,
		.proc_handler	= core_protect_sysctl,
	},
	{
		.procname	= "sched_core_solo",
		.data		= &sysctl_sched_core_solo,
		.maxlen		= sizeof(sysctl_sched_core_solo),
		.mode		= 0644,
		.proc_handler	= proc_douintvec_minmax,
		.extra1		= SYSCTL_ZERO,
		.extra2		= SYSCTL_ONE,
	},
};
#endif /* CONFIG_SYSCTL */

static int __maybe_unused core_protect_proc_show(struct seq_file *seq, void *unused)
{
	int cpu, reason;

	seq_puts(seq, "cpu paused_usec pauses kicks timeouts clears");
	for (reason = 0; reason < NR_CORE_SOLO_REASONS; reason++)
		seq_printf(seq, " solo_%s_usec", core_solo_reasons[reason]);
	seq_putc(seq, '\n');

	for_each_possible_cpu(cpu) {
		struct core_protect_local *local = per_cpu_ptr(&core_protect_local, cpu);

		seq_printf(seq, "cpu%d %llu %llu %llu %llu %llu", cpu,
			   div_u64(READ_ONCE(local->paused_ns), NSEC_PER_USEC),
			   READ_ONCE(local->nr_pauses), READ_ONCE(local->nr_kicks),
			   READ_ONCE(local->nr_timeouts), READ_ONCE(local->nr_clears));
		for (reason = 0; reason < NR_CORE_SOLO_REASONS; reason++)
			seq_printf(seq, " %llu",
				   div_u64(core_solo_time(cpu, reason), NSEC_PER_USEC));
		seq_putc(seq, '\n');
	}

	return 0;
}

static int __init core_protect_init(void)
{
#ifdef CONFIG_SYSCTL
	register_sysctl_init("kernel", core_protect_sysctls);
#endif
	proc_create_single("sched_core_protection", 0444, NULL, core_protect_proc_show);
	core_protect_announce();

	return 0;
}
late_initcall(core_protect_init);
