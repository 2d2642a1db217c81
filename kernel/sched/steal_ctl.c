// SPDX-License-Identifier: GPL-2.0
/*
 * Switching stealing, and giving each cache its bitmaps. This file follows
 * steal_pinned.c in fair.c.
 */

/* Nests inside the CPU hotplug lock and sched_domains_mutex. */
static DEFINE_MUTEX(steal_mutex);
static struct steal_llc *steal_llcs;
static unsigned int sysctl_sched_steal = 1;
static unsigned int sysctl_sched_steal_node_limit = 2;

/* A node with only memory, as for CXL, has no tasks to balance. */
static unsigned int steal_count_nodes(void)
{
	static nodemask_t nodes;
	int cpu;

	nodes_clear(nodes);
	for_each_cpu(cpu, cpu_active_mask)
		node_set(cpu_to_node(cpu), nodes);

	return nodes_weight(nodes);
}

/* Bring the key into line with the switch and the node limit. */
static void steal_update_key(void)
{
	static bool was_limited;
	unsigned int nodes = steal_count_nodes();
	bool limited = nodes > sysctl_sched_steal_node_limit;
	bool wanted = sysctl_sched_steal && !limited;
	int cpu;

	lockdep_assert_held(&steal_mutex);

	if (limited && !was_limited)
		pr_info("sched: stealing is off: %u NUMA nodes, and kernel.sched_steal_node_limit is %u\n",
			nodes, sysctl_sched_steal_node_limit);
	was_limited = limited;

	if (wanted == static_key_enabled(&sched_steal_active))
		return;

	if (!wanted) {
		static_branch_disable_cpuslocked(&sched_steal_active);
		return;
	}

	/* Nobody kept the bits while the key was off. */
	static_branch_enable_cpuslocked(&sched_steal_active);
	for_each_online_cpu(cpu) {
		guard(rq_lock_irqsave)(cpu_rq(cpu));
		steal_unbar(per_cpu_ptr(&steal_cpus, cpu));
		__sched_steal_update(cpu_rq(cpu));
	}
}

static void steal_attach_cpu(int cpu, struct steal_llc *llc, unsigned int bit)
{
	struct steal_cpu *sc = per_cpu_ptr(&steal_cpus, cpu);

	guard(rq_lock_irqsave)(cpu_rq(cpu));

	/* For readers that do not take this lock. They depend on the address. */
	smp_store_release(&sc->llc, llc);
	WRITE_ONCE(sc->bit, bit);
	sc->chunk = llc ? sparsemask_chunk(llc->overloaded, bit) : NULL;
	sc->bars = false;
	WRITE_ONCE(sc->overloaded, false);
	__sched_steal_update(cpu_rq(cpu));
}

static void steal_free_llc(struct steal_llc *llc)
{
	kfree(llc->barred);
	kfree(llc->hopeless);
	kfree(llc->overloaded);
	kfree(llc);
}

static void steal_free_ring(struct rcu_head *rcu)
{
	struct steal_llc *last = container_of(rcu, struct steal_llc, rcu);
	struct steal_llc *llc, *next = last->next;

	last->next = NULL;

	while ((llc = next)) {
		next = llc->next;
		steal_free_llc(llc);
	}
}

static struct steal_llc *steal_alloc_llc(const struct cpumask *span)
{
	int cpu, node = cpu_to_node(cpumask_first(span));
	unsigned int bit = 0, size = cpumask_weight(span);
	struct steal_llc *llc;

	llc = kzalloc_node(struct_size(llc, cpus, size), GFP_KERNEL, node);
	if (!llc)
		return NULL;

	llc->overloaded = sparsemask_alloc(size, node);
	llc->hopeless = kcalloc_node(size * BITS_TO_LONGS(size), sizeof(long), GFP_KERNEL, node);
	llc->barred = kcalloc_node(size, cpumask_size(), GFP_KERNEL, node);
	if (!llc->overloaded || !llc->hopeless || !llc->barred) {
		steal_free_llc(llc);
		return NULL;
	}

	for_each_cpu(cpu, span)
		llc->cpus[bit++] = cpu;

	return llc;
}

/* A bitmap for each cache domain. Without memory, its CPUs just do not steal. */
static struct steal_llc *steal_alloc_ring(void)
{
	struct steal_llc *llc, *ring = NULL;
	int cpu;

	for_each_possible_cpu(cpu) {
		struct sched_domain *sd;

		sd = rcu_dereference_protected(per_cpu(sd_llc, cpu),
					       lockdep_is_held(&sched_domains_mutex));
		if (!sd || cpu != cpumask_first(sched_domain_span(sd)))
			continue;

		llc = steal_alloc_llc(sched_domain_span(sd));
		if (!llc)
			continue;

		ring = ring ?: llc;
		llc->next = ring->next;
		ring->next = llc;
	}

	return ring;
}

/* Move every CPU over to @ring, which may be NULL, and free the old one. */
static void steal_replace_ring(struct steal_llc *ring)
{
	static struct cpumask left;
	struct steal_llc *llc;
	unsigned int bit;
	int cpu;

	lockdep_assert_held(&steal_mutex);

	cpumask_copy(&left, cpu_possible_mask);

	for (llc = ring; llc; llc = llc->next == ring ? NULL : llc->next) {
		for (bit = 0; bit < llc->overloaded->size; bit++) {
			steal_attach_cpu(llc->cpus[bit], llc, bit);
			__cpumask_clear_cpu(llc->cpus[bit], &left);
		}
	}

	for_each_cpu(cpu, &left)
		steal_attach_cpu(cpu, NULL, 0);

	if (steal_llcs)
		call_rcu(&steal_llcs->rcu, steal_free_ring);
	steal_llcs = ring;
}

/* The sched domains have changed. The caller holds the CPU hotplug lock. */
void sched_steal_rebuild(void)
{
	guard(mutex)(&steal_mutex);

	steal_replace_ring(steal_alloc_ring());
	steal_update_key();
}

bool sched_steal_wanted(void)
{
	return READ_ONCE(sysctl_sched_steal);
}

static void steal_set(unsigned int *knob, unsigned int value)
{
	guard(mutex)(&steal_mutex);

	WRITE_ONCE(*knob, value);
	steal_update_key();
}

void sched_steal_switch_cpuslocked(bool on)
{
	steal_set(&sysctl_sched_steal, on);
}

#ifdef CONFIG_SYSCTL
static int steal_sysctl_handler(const struct ctl_table *table, int write,
				void *buffer, size_t *lenp, loff_t *ppos)
{
	unsigned int *knob = table->data;
	unsigned int value = READ_ONCE(*knob);
	struct ctl_table copy = *table;
	int ret;

	copy.data = &value;
	ret = proc_douintvec_minmax(&copy, write, buffer, lenp, ppos);
	if (ret || !write)
		return ret;

	guard(cpus_read_lock)();
	steal_set(knob, value);

	return 0;
}

static struct ctl_table steal_sysctls[] = {
	{
		.procname	= "sched_steal",
		.data		= &sysctl_sched_steal,
		.maxlen		= sizeof(unsigned int),
		.mode		= 0644,
		.proc_handler	= steal_sysctl_handler,
		.extra2		= SYSCTL_ONE,
	},
	{
		.procname	= "sched_steal_node_limit",
		.data		= &sysctl_sched_steal_node_limit,
		.maxlen		= sizeof(unsigned int),
		.mode		= 0644,
		.proc_handler	= steal_sysctl_handler,
	},
};
#endif /* CONFIG_SYSCTL */
