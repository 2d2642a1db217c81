// SPDX-License-Identifier: GPL-2.0
/*
 * SIS_SPARSE: sparse bitmaps of idle CPUs and idle cores, for wakeups. This
 * file follows steal.c in fair.c.
 *
 * The CPUs of each cache have consecutive bits, from the start of a chunk. A
 * core has the bit of its first CPU.
 *
 * A set bit is a hint, which the waker checks. So whenever the bits may be
 * wrong they are all set, and busy CPUs clear theirs in their own time.
 */

struct idle_sparse_cpu {
	unsigned int	bit;
	unsigned int	start;		/* the bits of its cache; none without a domain */
	unsigned int	end;
	unsigned int	nr_found;
};

static DEFINE_PER_CPU_ALIGNED(struct idle_sparse_cpu, idle_sparse_cpus);
static struct sparsemask *idle_cpus_sparse __read_mostly;
static struct sparsemask *idle_cores_sparse __read_mostly;
static int *idle_sparse_owners __read_mostly;	/* the CPU behind each bit */

static unsigned int idle_sparse_bit(int cpu)
{
	return READ_ONCE(per_cpu(idle_sparse_cpus, cpu).bit);
}

static bool idle_sparse_test(struct sparsemask *mask, int cpu)
{
	unsigned int bit = idle_sparse_bit(cpu);

	return sparsemask_next(mask, bit, bit + 1) == bit;
}

void __idle_sparse_update(int cpu, bool idle)
{
	const struct cpumask *siblings = steal_siblings(cpu);
	int sibling, core = cpumask_first(siblings);

	if (!READ_ONCE(per_cpu(idle_sparse_cpus, cpu).end))
		return;

	sparsemask_assign(idle_cpus_sparse, idle_sparse_bit(cpu), idle);
	if (!sched_smt_active() || core >= nr_cpu_ids)
		return;

	/* Of two siblings that go idle together, one has to see the other. */
	smp_mb__after_atomic();

	for_each_cpu(sibling, siblings) {
		if (idle && !idle_sparse_test(idle_cpus_sparse, sibling))
			return;
	}

	if (idle != idle_sparse_test(idle_cores_sparse, core))
		sparsemask_assign(idle_cores_sparse, idle_sparse_bit(core), idle);
}

static int idle_sparse_scan(struct task_struct *p, struct sched_domain *sd, bool cores,
			    unsigned int bit, unsigned int end)
{
	struct sparsemask *mask = cores ? idle_cores_sparse : idle_cpus_sparse;

	for (; (bit = sparsemask_next(mask, bit, end)) < end; bit++) {
		int cpu, owner = READ_ONCE(idle_sparse_owners[bit]);
		const struct cpumask *cpus = cores ? steal_siblings(owner) : cpumask_of(owner);

		if (cores && !(available_idle_cpu(owner) && is_core_idle(owner)))
			continue;

		for_each_cpu_and(cpu, cpus, p->cpus_ptr) {
			if (cpumask_test_cpu(cpu, sched_domain_span(sd)) && cpu_free_for(cpu, p))
				return cpu;
		}
	}

	return -1;
}

/* Returns an idle CPU in the cache domain @sd of @target, or -1. */
int __idle_sparse_select(struct task_struct *p, struct sched_domain *sd, int target)
{
	struct idle_sparse_cpu *ic = per_cpu_ptr(&idle_sparse_cpus, target);
	unsigned int start = READ_ONCE(ic->start), bit = READ_ONCE(ic->bit);
	unsigned int end = READ_ONCE(ic->end);

	if (!end)
		return -1;

	for (int cores = sched_smt_active(); cores >= 0; cores--) {
		int cpu = idle_sparse_scan(p, sd, cores, bit, end);

		if (cpu < 0)
			cpu = idle_sparse_scan(p, sd, cores, start, bit);
		if (cpu >= 0) {
			schedstat_inc(this_cpu_ptr(&idle_sparse_cpus)->nr_found);
			return cpu;
		}
	}

	return -1;
}

/* Nobody kept the bits while the feature was off. */
void idle_sparse_switched(void)
{
	if (!idle_sparse_owners)
		return;

	for (unsigned int bit = 0; bit < idle_cpus_sparse->size; bit++) {
		sparsemask_assign(idle_cpus_sparse, bit, true);
		sparsemask_assign(idle_cores_sparse, bit, true);
	}
}

/* At boot, before the feature can be switched on. No CPU needs more than a chunk. */
void __init idle_sparse_init(void)
{
	unsigned int size = nr_cpu_ids * SPARSEMASK_CHUNK_BITS;

	idle_cpus_sparse = sparsemask_alloc(size, NUMA_NO_NODE);
	idle_cores_sparse = sparsemask_alloc(size, NUMA_NO_NODE);
	if (idle_cpus_sparse && idle_cores_sparse)
		idle_sparse_owners = kcalloc(size, sizeof(int), GFP_KERNEL);

	idle_sparse_rebuild();
}

/* The sched domains have changed. A reader that races with this gets a poor hint. */
void idle_sparse_rebuild(void)
{
	unsigned int start = 0;
	int cpu, member;

	if (!idle_sparse_owners)
		return;

	for_each_possible_cpu(cpu) {
		unsigned int bit = start, end;
		struct sched_domain *sd;

		sd = rcu_dereference_protected(per_cpu(sd_llc, cpu),
					       lockdep_is_held(&sched_domains_mutex));
		if (!sd)
			WRITE_ONCE(per_cpu(idle_sparse_cpus, cpu).end, 0);
		if (!sd || cpu != cpumask_first(sched_domain_span(sd)))
			continue;

		end = start + sd->span_weight;
		for_each_cpu(member, sched_domain_span(sd)) {
			struct idle_sparse_cpu *ic = per_cpu_ptr(&idle_sparse_cpus, member);

			WRITE_ONCE(idle_sparse_owners[bit], member);
			WRITE_ONCE(ic->bit, bit++);
			WRITE_ONCE(ic->start, start);
			WRITE_ONCE(ic->end, end);
		}
		start = round_up(end, SPARSEMASK_CHUNK_BITS);
	}

	/* Wait for updates that still use an old bit, then make up for them. */
	if (sched_feat(SIS_SPARSE)) {
		synchronize_rcu();
		idle_sparse_switched();
	}
}

unsigned int idle_sparse_count(int cpu)
{
	return per_cpu(idle_sparse_cpus, cpu).nr_found;
}
