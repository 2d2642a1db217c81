// SPDX-License-Identifier: GPL-2.0
/* All that energy-aware scheduling asks of a machine. CPU 0 is big, and wastes energy. */
#include <linux/cpu.h>
#include <linux/cpufreq.h>
#include <linux/cpuset.h>
#include <linux/energy_model.h>
#include <linux/module.h>
#include <trace/events/sched.h>

#define KHZ	1000000

static struct cpufreq_frequency_table frequencies[] = {
	{ .frequency = KHZ },
	{ .frequency = CPUFREQ_TABLE_END },
};

static int init_policy(struct cpufreq_policy *policy)
{
	policy->freq_table = frequencies;

	return 0;
}

static unsigned int get_frequency(unsigned int cpu)
{
	return KHZ;
}

static int set_frequency(struct cpufreq_policy *policy, unsigned int index)
{
	return 0;
}

static int get_power(struct device *cpu, unsigned long *microwatts, unsigned long *khz)
{
	*microwatts = cpu->id ? 100000 : 10000000;
	*khz = KHZ;

	return 0;
}

static void register_model(struct cpufreq_policy *policy)
{
	struct em_data_callback callback = EM_DATA_CB(get_power);

	WARN_ON(em_dev_register_perf_domain(get_cpu_device(policy->cpu), 1, &callback,
					    policy->cpus, true));
}

static struct cpufreq_driver driver = {
	.name		= "energy",
	.init		= init_policy,
	.verify		= cpufreq_generic_frequency_table_verify,
	.get		= get_frequency,
	.target_index	= set_frequency,
	.register_em	= register_model,
};

/* How often the scheduler has found the machine overutilized. */
static unsigned int overutilized;
module_param(overutilized, uint, 0444);

static void on_overutilized(void *data, struct root_domain *domain, bool is_overutilized)
{
	overutilized += is_overutilized;
}

static int __init energy_init(void)
{
	int cpu;

	if (!arch_enable_hybrid_capacity_scale())
		return -ENOMEM;

	for_each_possible_cpu(cpu) {
		arch_set_cpu_capacity(cpu, cpu ? 960 : 1024, 1024, 1024, 1024);
		/* Seem to run slowly, so that only lasting load counts as overutilization. */
		per_cpu(arch_freq_scale, cpu) = SCHED_CAPACITY_SCALE / 8;
	}

	static_branch_enable(&arch_scale_freq_key);
	x86_topology_update = true;
	rebuild_sched_domains();

	return register_trace_sched_overutilized_tp(on_overutilized, NULL) ?:
	       cpufreq_register_driver(&driver);
}
module_init(energy_init);

MODULE_DESCRIPTION("An energy model for tests under an emulator");
MODULE_LICENSE("GPL");
