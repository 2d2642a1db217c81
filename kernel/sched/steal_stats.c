// SPDX-License-Identifier: GPL-2.0
/*
 * Schedstats for the two searches that keep CPUs busy: a waking task's for an
 * idle CPU, and an idle CPU's for a task. This file is part of fair.c.
 *
 * A CPU writes only its own counters, with interrupts off.
 */

struct find_stats {
	unsigned int	found_idle_cpu_easy;
	unsigned int	found_idle_cpu;
	unsigned int	found_idle_core;
	unsigned int	nofound_idle_cpu;
	u64		find_time;
};

static DEFINE_PER_CPU(struct find_stats, find_stats);

void __find_stats_time(u64 start)
{
	__this_cpu_add(find_stats.find_time, sched_clock() - start);
}

void __find_stats_wakeup(u64 start, int cpu, int target, int prev, int recent)
{
	__find_stats_time(start);

	if (!available_idle_cpu(cpu) && !sched_idle_cpu(cpu))
		__this_cpu_inc(find_stats.nofound_idle_cpu);
	else if (cpu == target || cpu == prev || cpu == recent)
		__this_cpu_inc(find_stats.found_idle_cpu_easy);
	else if (sched_smt_active() && is_core_idle(cpu))
		__this_cpu_inc(find_stats.found_idle_core);
	else
		__this_cpu_inc(find_stats.found_idle_cpu);
}

void steal_stats_show(struct seq_file *seq, int cpu)
{
	struct find_stats *fs = per_cpu_ptr(&find_stats, cpu);
	struct steal_cpu *sc = per_cpu_ptr(&steal_cpus, cpu);

	seq_printf(seq, " %u %u %u %u %llu %u %u",
		   fs->found_idle_cpu_easy, fs->found_idle_cpu, fs->found_idle_core,
		   fs->nofound_idle_cpu, fs->find_time, sc->nr_stolen, sc->nr_failed);
}
