/* SPDX-License-Identifier: GPL-2.0 */
/* New code and data that need what boot or the loader does. 'chrt -m' has each reported on. */

static void probe_kicked(struct irq_work *work)
{
}

static DEFINE_PER_CPU(struct irq_work, probe_kick) = IRQ_WORK_INIT_HARD(probe_kicked);

static noinline void probe_report(const char *name, bool is_right)
{
	pr_info("probe: %s is %s\n", name, is_right ? "right" : "wrong");
}

static noinline void probe_all(void)
{
	void __user *far = (void __user *)BIT(56), *near = (void __user *)PAGE_SIZE;
	const char *dash = "-";
	bool is_kicked = true;
	int cpu;

	OPTIMIZER_HIDE_VAR(dash);
	OPTIMIZER_HIDE_VAR(far);
	OPTIMIZER_HIDE_VAR(near);
	for_each_possible_cpu(cpu)
		is_kicked &= per_cpu(probe_kick, cpu).func == probe_kicked;

	probe_report("a short string", dash[0] == '-' && !dash[1]);
	probe_report("a per-CPU pointer", is_kicked);
	probe_report("a run-time constant", access_ok(near, 8) && !access_ok(far, 8));
}
